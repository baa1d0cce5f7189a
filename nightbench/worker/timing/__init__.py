"""Times implementations in turns."""
