"""Runs scripts and commands that time themselves."""
