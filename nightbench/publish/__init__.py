"""Commits pages and sends notifications."""
