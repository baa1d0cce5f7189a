"""The measuring process. It runs in the user's interpreter, on the standard library and torch."""
