"""Validating the options for reading files, and reporting progress on standard error."""

import codecs
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TypedDict
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from broadstreet.core.console import print_message, show_progress
from broadstreet.core.errors import UserError
from broadstreet.files.column_aliases import COLUMN_ALIASES
from broadstreet.files.read_context import STDIN, ReadContext


class ReadOptions(TypedDict, total=False):
    """The options of docs/input.md, or a `context` that was created from them."""

    columns: Mapping[str, str | int]
    timezone: str | None
    day_first: bool | None
    encoding: str | None
    context: ReadContext


def resolve_read_options(options: ReadOptions) -> ReadContext:
    """Return a context for `options`, which prints its notes and first rejects.

    Raises `UserError` for an invalid value, and `TypeError` for an unknown option.
    """
    if unknown := options.keys() - ReadOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if "context" in options:
        return options["context"]
    columns = {column.lower(): str(name) for column, name in options.get("columns", {}).items()}
    for column, name in columns.items():
        if column not in COLUMN_ALIASES or not name:
            raise UserError(
                f"--column must be like user=handle, starting with one of "
                f"{', '.join(COLUMN_ALIASES)}; got {column}={name}"
            )
    context = ReadContext(columns, day_first=options.get("day_first"), on_note=print_message)
    context.on_reject = lambda example: print_message(f"rejected {example}")
    if zone := options.get("timezone"):
        try:
            context.zone = ZoneInfo(zone)
        except ZoneInfoNotFoundError, ValueError, OSError:
            raise UserError(f"--timezone {zone} is not a zone such as America/New_York") from None
    if encoding := options.get("encoding"):
        try:
            "".encode(encoding)
        except LookupError, UnicodeError:
            raise UserError(f"--encoding {encoding} is not a name such as cp1252") from None
        if codecs.lookup(encoding).name != "utf-8":
            context.encoding = encoding
    return context


def require_readable(paths: Sequence[Path]) -> None:
    """Raise `UserError` unless all `paths` are readable, before any of them is read."""
    if paths.count(STDIN) > 1:
        raise UserError("standard input (-) can be named only once")
    for path in paths:
        if path == STDIN:
            continue
        if not os.access(path, os.R_OK):
            raise UserError(f"cannot read {path}: it does not exist, or you may not read it")
        if path.is_dir():
            raise UserError(f"cannot read {path}: it is a folder; name its files, as in {path}/*")


@contextmanager
def track_reading(
    context: ReadContext, paths: Sequence[Path], *, show_bar: bool = True
) -> Iterator[None]:
    """Show progress while the block reads `paths`, then print the counts of dropped rows.

    Raises `UserError` if `--column` names a column that no file has.
    """
    require_readable(paths)
    are_regular_files = all(path != STDIN and path.is_file() for path in paths)
    total = sum(path.stat().st_size for path in paths) if are_regular_files else None
    context.is_single_file = len(paths) == 1
    ignore_progress = context.on_progress
    bar = show_progress("Reading", total) if show_bar else nullcontext(ignore_progress)
    with bar as context.on_progress:
        yield
    context.on_progress = ignore_progress
    for line in context.format_summary():
        print_message(line)
    if not context.has_unread_posts:
        context.require_mapped_columns()
