"""The options, progress bar and summary of every command that reads files."""

from typing import Annotated

import typer

from broadstreet.files.read_context import ReadContext
from broadstreet.files.read_options import require_readable as require_readable
from broadstreet.files.read_options import resolve_read_options
from broadstreet.files.read_options import track_reading as track_reading

_PANEL = "Reading files"

Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="OURS=THEIRS",
        help="Read a column that has another name, as in user=handle, or no name, as in user=1. "
        "Ignore one with -, as in point=-.",
        rich_help_panel=_PANEL,
    ),
]
Zone = Annotated[
    str | None,
    typer.Option(
        "--timezone",
        metavar="ZONE",
        help="The zone of times that name none, as in America/New_York. UTC if not given.",
        rich_help_panel=_PANEL,
    ),
]
DayFirst = Annotated[
    bool | None,
    typer.Option(
        "--day-first/--month-first",
        help="How to read dates like 01/02/2010.",
        show_default=False,
        rich_help_panel=_PANEL,
    ),
]
Encoding = Annotated[
    str | None,
    typer.Option(
        "--encoding",
        metavar="NAME",
        help="As in cp1252 or utf-16. UTF-8 if not given.",
        rich_help_panel=_PANEL,
    ),
]


def create_read_context(
    columns: list[str] | None = None,
    zone: str | None = None,
    day_first: bool | None = None,
    encoding: str | None = None,
) -> ReadContext:
    """Return a context with these options, which prints its notes and first rejects."""
    pairs = (option.partition("=") for option in columns or ())
    mapping = {column.strip(): name.strip() for column, _, name in pairs}
    return resolve_read_options(
        {"columns": mapping, "timezone": zone, "day_first": day_first, "encoding": encoding}
    )
