"""Private. This machine's cache folder and credentials, which the store and the host both use."""
