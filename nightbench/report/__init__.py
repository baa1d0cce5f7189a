"""Makes the pages, the dashboard and the terminal's tables from stored results."""
