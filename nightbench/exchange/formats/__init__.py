"""Finds the tables in markdown, aligned text, CSV and JSON, and leaves their cells as text."""
