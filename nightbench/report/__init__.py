"""Private. Views of stored results."""
