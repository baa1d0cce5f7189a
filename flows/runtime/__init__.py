"""Starts and serves Prefect, and reports to it."""
