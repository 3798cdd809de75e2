"""Prints command results to standard output, as tables or as JSON Lines."""

import sys
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import Annotated

import msgspec
import typer
from rich import box
from rich.console import Console
from rich.table import Table

_LINES_PER_WRITE = 1000

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON, one value a line.")]

# Markup is off, so that user input is printed literally.
stdout = Console(markup=False, highlight=False, emoji=False)


def print_json(values: Iterable[object]) -> None:
    """Print `values` to standard output as JSON Lines."""
    for batch in batched(values, _LINES_PER_WRITE, strict=False):
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(batch))
    sys.stdout.buffer.flush()


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None
) -> None:
    """Print `rows` under `headings`. A column whose first value is a number is right-aligned."""
    rows = list(rows)
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, show_edge=False)
    for column, heading in enumerate(headings):
        numeric = bool(rows) and isinstance(rows[0][column], int | float)
        table.add_column(heading, justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_format_cell, row))
    stdout.print(table)


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.3f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "" if value is None else str(value)
