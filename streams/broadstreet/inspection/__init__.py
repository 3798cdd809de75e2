"""Profiling files, and checking their density, with no servers. See docs/feeding.md."""
