"""Looks into one row at one or two commits: its launches, its machine code and the card's counters."""
