"""Utilities with no domain logic: errors, logs, concurrency, processes and output files."""
