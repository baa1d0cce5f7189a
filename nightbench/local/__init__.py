"""This machine's cache folder, child processes and credentials."""
