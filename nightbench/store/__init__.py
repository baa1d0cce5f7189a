"""Keeps results as Parquet, in a folder or on S3."""
