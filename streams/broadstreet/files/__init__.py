"""The one path by which every command reads a file. docs/input.md lists the formats.

`posts`, `text_rows`, `follows`, `lookup_tables` and `ignored_points` each read one kind of file, in
any format, in batches. A `ReadContext` holds the options and collects the rejects.
"""

from pathlib import Path

from broadstreet.core.errors import UserError
from broadstreet.files.read_context import ReadContext
lazy from broadstreet.files.lookup_tables import read_users  # `--help` must not import numpy


def read_cohort(path: Path) -> frozenset[str]:
    """One id a line, or a table with a `user` column. Raises `UserError` if bad or empty."""
    context = ReadContext()
    cohort = frozenset(read_users(path, context))
    context.require_no_rejects()
    if not cohort:
        raise UserError(f"the cohort in {path} is empty; list one id a line")
    return cohort
