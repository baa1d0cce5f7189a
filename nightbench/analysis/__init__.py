"""Summaries and verdicts, computed from attempts and history."""
