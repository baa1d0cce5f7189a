"""Finds the cards and leases them. It is the host's only use of NVML."""
