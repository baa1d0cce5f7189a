"""Measures the card and the timers, for `calibrate`, `doctor` and the ceilings."""
