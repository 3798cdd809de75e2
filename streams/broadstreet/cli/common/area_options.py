"""The options that `areas` and `clusters` share."""

from datetime import date, datetime
from typing import Annotated, Any, Literal

import typer

from broadstreet.core.errors import UserError


def _build_date_option(name: str, help: str) -> Any:
    return typer.Option(name, formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=help)


DayOption = Annotated[datetime | None, _build_date_option("--day", "Only this local day.")]
FromOption = Annotated[datetime | None, _build_date_option("--from", "The first day.")]
ToOption = Annotated[datetime | None, _build_date_option("--to", "The last day.")]
SyndromeOption = Annotated[
    Literal["respiratory", "gastrointestinal", "unspecified"] | None,
    typer.Option(help="Only sickness of this syndrome."),
]


def resolve_date_range(
    day: datetime | None, since: datetime | None, until: datetime | None
) -> tuple[date, date]:
    """Return the first and last date that `--day`, `--from` and `--to` select."""
    if day and (since or until):
        raise UserError("--day cannot be combined with --from or --to")
    first, last = day or since, day or until
    return first.date() if first else date.min, last.date() if last else date.max
