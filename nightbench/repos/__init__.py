"""Turns a ref into a built checkout, and records where code came from."""
