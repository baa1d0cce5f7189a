"""Private. The Prefect tasks: thin wrappers that give the library's steps names and states."""
