"""`broadstreet areas`."""

import codecs
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from datetime import date
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, TextIO, cast

import typer

from broadstreet.cli.common.area_options import (
    DayOption,
    FromOption,
    SyndromeOption,
    ToOption,
    resolve_date_range,
)
from broadstreet.cli.common.output import JsonFlag, print_json, print_table
from broadstreet.core.console import print_message
from broadstreet.core.errors import UserError
from broadstreet.core.output_files import STDOUT, open_output_file
from broadstreet.settings import Settings
lazy from broadstreet.areas import AreaHistory, DayTotal, read_daily_totals
lazy from broadstreet.areas.export import COLUMNS, Exporter, write_csv
lazy from broadstreet.store.connection import Store

commands = typer.Typer()

_ALARM_COLUMNS = ("day", "area", "lat", "lon", "posts", "sick", "expected", "methods", "name")


class Format(StrEnum):
    CSV = "csv"
    GEOJSON = "geojson"


@commands.command(rich_help_panel="Look")
def areas(
    day: DayOption = None,
    since: FromOption = None,
    until: ToOption = None,
    syndrome: SyndromeOption = None,
    alarms: Annotated[bool, typer.Option("--alarms", help="List only the alarms.")] = False,
    totals: Annotated[bool, typer.Option("--totals", help="List the whole feed by day.")] = False,
    out: Annotated[Path | None, typer.Option(help="Save as a .csv or .geojson file.")] = None,
    format: Annotated[Format | None, typer.Option(case_sensitive=False, help="Export.")] = None,
    json: JsonFlag = False,
) -> None:
    """Show or export posts, sick posts and alarms by area and day.

    The table shows the latest day unless given others; exports hold every day.

    Groups of under five people are left out. Counts by syndrome are rounded to fives.
    """
    format = format or _infer_format(out)
    if (alarms and (totals or syndrome)) or (json and format):
        raise UserError(
            "--alarms cannot be combined with --totals or --syndrome, nor --json with an export"
        )
    if format is Format.GEOJSON and totals:
        raise UserError("--totals belong to no area, so export them as CSV")
    first, last = resolve_date_range(day, since, until)
    settings = Settings.from_environment()
    with closing(Store(settings)) as store:
        history = AreaHistory(settings, store)
        days = history.read_days()
        if not (format or json or alarms or totals or day or since or until) and days:
            first = days[-1]
        exporter, counts = Exporter(history.layout), history.read_counts(first, last, syndrome)
        columns: Sequence[str] = COLUMNS
        records: Iterable[Mapping[str, Any]] = map(exporter.to_record, counts)
        if totals:
            columns = DayTotal._fields
            records = [
                row._asdict()
                for row in read_daily_totals(store, syndrome)
                if first <= row.day <= last
            ]
        elif alarms:
            columns, records = (
                _ALARM_COLUMNS,
                map(exporter.add_place_name, history.read_alarms(first, last)),
            )

        if json:
            print_json(records)
        elif format is None:
            _print_records(columns, list(records), days)
        else:
            with open_output_file(out or STDOUT, private=False) as binary:
                file = cast(TextIO, codecs.getwriter("utf-8")(binary))
                if format is Format.CSV:
                    write_csv(columns, records, file)
                else:
                    exporter.write_geojson((c for c in counts if c.alarm or not alarms), file)
            if out and out != STDOUT:
                print_message(f"Saved {out}")


def _infer_format(out: Path | None) -> Format | None:
    try:
        return Format(out.suffix.lower()[1:]) if out else None
    except ValueError:
        raise UserError(
            f"--out {out} must end in .csv or .geojson unless --format is set"
        ) from None


def _print_records(
    columns: Sequence[str], records: list[Mapping[str, Any]], days: list[date]
) -> None:
    if not records:
        counted = f"Counts run from {days[0]} to {days[-1]}" if days else "No post has been counted"
        print_message(f"Nothing to list. {counted}.")
        return
    has_place_names = any(record.get("name") != record.get("area") for record in records)
    omitted = ("lat", "lon") if has_place_names else ("lat", "lon", "name")
    columns = [column for column in columns if column not in omitted]
    records.sort(
        key=lambda record: (record["day"], -(record["sick"] or 0), -(record["posts"] or 0))
    )
    rows = [[_format_cell(record[column]) for column in columns] for record in records]
    print_table([column.capitalize() for column in columns], rows)
    if any(None in row for row in rows):
        print_message("A blank is a gap in the feed, or a group of under five people.")


def _format_cell(value: object) -> object:
    return " ".join(value) if isinstance(value, list) else value
