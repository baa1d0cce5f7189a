"""Reads what other tools report. `import` and the worker share it, so it uses the standard library alone."""
