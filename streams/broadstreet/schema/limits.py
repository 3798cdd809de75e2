"""Input size limits. docs/input.md states each one."""

MAX_RECORD_BYTES = 32 << 20
"""A record, or a line of a file. A full page of 500 tweets with every expansion is about 3 MB."""

MAX_PAGE_POSTS = 100_000
MAX_TEXT_CHARACTERS = 100_000
MAX_ID_BYTES = 256

SUPPORTED_NESTING_DEPTH = 200
"""Levels that are always read. Deeper records fail when they exhaust the parser's stack."""
