"""Private. Runs beside the worker, and never imports torch or user code."""
