"""Decoding the JSON records of the input topics to columns. See docs/input.md."""
