"""Reads a reference series, such as clinic visits, and the days that each value covers."""

import calendar
import re
from contextlib import suppress
from datetime import date, timedelta
from itertools import compress, pairwise
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from epiweeks import Week

from broadstreet.core.errors import UserError
from broadstreet.files.column_aliases import normalize_name
from broadstreet.files.column_mapping import TableSchema
from broadstreet.files.date_parser import DateParser
from broadstreet.files.input_stream import InputStream
from broadstreet.files.read_context import ReadContext, get_display_name
from broadstreet.files.rows import RowBatch
from broadstreet.files.tables import read_table
from broadstreet.schema.validation_errors import RowError, ValidationError
from broadstreet_models.analysis.prevalence import Period
from broadstreet_models.arrays import Floats

type Unit = Literal["day", "week", "month"]

_DATE_COLUMNS = ("date", "time", "week_number")
_DATES = TableSchema(required=tuple((name,) for name in _DATE_COLUMNS), optional=("year",))
_SERIES = TableSchema(
    required=tuple((name, value) for value in ("value", "ili") for name in _DATE_COLUMNS),
    optional=("year",),
)
_MONTH_FORMATS = ("%Y-%m", "%Y/%m", "%YM%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%Y", "%Y-%b", "%Y-%B")
_SPREADSHEET_MONTH_FORMAT = "%b-%y"  # Jan-04 could also be a day, so its column must say "month"
_PERIOD_IN_YEAR = re.compile(r"[0-9]{1,2}|[A-Za-z]{3,9}")
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_COMMA_GROUPS = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?")
_HUNDREDS = re.compile(r"[1-9][0-9]{2}")
_YEAR_AND_WEEK = re.compile(r"([0-9]{4})[- ]?W?([0-9]{2})")


class Reference(NamedTuple):
    name: str  # of the file
    unit: Unit
    is_dated_by_end: bool  # whether each date was read as the last day of its period
    rejected_count: int
    periods: list[Period]


class _Label(NamedTuple):
    day: date
    unit: Unit | None = None  # known if the label names a week or a month, which starts on `day`


def read_reference(path: Path, context: ReadContext | None = None) -> Reference:
    """Read the series in `path`. Raises `UserError`, naming the cause, if it is ambiguous."""
    context = context or ReadContext()
    date_heading, other_headings = _read_headings(path, context)
    if len(other_headings) == 1:
        context.columns = {"value": other_headings[0], **context.columns}
    series: dict[date, float] = {}
    units: set[Unit | None] = set()
    source = InputStream(path, context)
    parser = DateParser(source)
    for rows in read_table(source, _SERIES):
        labelled = zip(_parse_labels(rows, parser), _read_values(rows).tolist(), strict=True)
        for label, value in compress(labelled, rows.reject_invalid()):
            assert label is not None
            units.add(label.unit)
            if series.setdefault(label.day, value) != value:
                name = get_display_name(path)
                raise UserError(f"{name} has two values for {label.day}; keep one series")
    context.require_rows()
    if len(units) > 1:
        raise UserError(f"{get_display_name(path)} mixes dates with months; use one of them")
    days, named_unit = sorted(series), units.pop()
    unit = named_unit or _infer_unit(days)
    by_end = unit == "week" and not named_unit and _is_week_dated_by_end(date_heading, days[0])
    periods = [Period(*_get_span(day, unit, by_end), series[day]) for day in days]
    return Reference(path.name, unit, by_end, context.rejected.total(), periods)


def _read_headings(path: Path, context: ReadContext) -> tuple[str, list[str]]:
    """Return the heading of the dates, and those of the columns that may hold values."""
    stream = InputStream(path, ReadContext(context.columns, encoding=context.encoding))
    if path.is_file():  # a pipe can be read only once
        next(read_table(stream, _DATES), None)
    header = list(stream.column_names)
    indexes = _DATES.find_columns(header, context.columns)
    if not (date_indexes := [indexes[name] for name in _DATE_COLUMNS if name in indexes]):
        return context.columns.get("date", ""), []
    others = (name for index, name in enumerate(header) if index not in indexes.values())
    return header[date_indexes[0]], [name for name in others if name.strip()]


def _read_values(rows: RowBatch) -> Floats:
    # ILINet writes X for a missing figure, and has no weighted percentage for a single state.
    is_absent = set(rows.read_texts("value")) <= {"", "X"}
    column = "ili" if is_absent and "ili" in rows.cells else "value"
    _resolve_digit_groups(rows, column)
    values = rows.read_numbers(column)
    rows.add_errors(~np.isfinite(values), RowError("bad_field", "`value` is missing or infinite"))
    return values


def _resolve_digit_groups(rows: RowBatch, column: str) -> None:
    """Rewrite cells such as 1,204 if the rest of `column` shows what the comma marks.

    A cell such as 1.204 is an error if the rest suggests that its point marks thousands.
    """
    texts = rows.read_texts(column)
    clear = [text for text in texts if not _THOUSANDS_OR_DECIMALS.fullmatch(text)]
    decimal_comma_count = sum("," in text and not _COMMA_GROUPS.fullmatch(text) for text in clear)
    has_decimal_point = any("." in text for text in clear)
    if not decimal_comma_count and (has_decimal_point or any(map(_COMMA_GROUPS.fullmatch, clear))):
        rows.cells[column] = [
            t.replace(",", "") if _COMMA_GROUPS.fullmatch(t) else t for t in texts
        ]
    elif 2 * decimal_comma_count > len(texts):
        rows.cells[column] = [text.replace(",", ".") for text in texts]
    if not has_decimal_point and (decimal_comma_count or any(map(_HUNDREDS.fullmatch, clear))):
        detail = f"the point in `{column}` may mark thousands or decimals; remove it"
        rows.add_errors(np.array(["." in text for text in texts]), RowError("bad_field", detail))


def _parse_labels(rows: RowBatch, parser: DateParser) -> list[_Label | None]:
    column = next(name for name in _DATE_COLUMNS if name in rows.cells)
    heading = normalize_name(rows.names[column])
    rows.cells[column] = _join_date_parts(rows, column, heading)
    parser.set_batch(rows.cells[column])
    month_formats = [*_MONTH_FORMATS, *[_SPREADSHEET_MONTH_FORMAT] * ("month" in heading)]

    def parse_label(text: str) -> _Label:
        try:
            if "week" in heading and (match := _YEAR_AND_WEEK.fullmatch(text)):
                system = _get_week_system(heading, text, rows)
                return _Label(Week(int(match[1]), int(match[2]), system).startdate(), "week")
            for month_format in month_formats:
                with suppress(ValueError):
                    return _Label(date.strptime(text, month_format), "month")
            return _Label(parser.parse_date(text))
        except ValidationError:
            raise
        except ValueError:
            raise ValidationError("bad_time", "`date` is not like 2010-05-18") from None

    return rows.map_cells(column, parse_label)


def _join_date_parts(rows: RowBatch, column: str, heading: str) -> list[str]:
    """Return the cells of `column`, with each lone week, month or day prefixed by its year."""
    # Around New Year the calendars disagree, so `iso_week` takes `iso_year`.
    year_key = f"year:{heading.removesuffix('week')}year"
    prefixes = [year_key if year_key in rows.cells and not rows.is_mapped("year") else "year"]
    if "week" not in heading and "month" not in heading:
        prefixes.append("date:month")
    columns = (
        [text.removesuffix(".0") for text in rows.read_texts(key)] for key in (*prefixes, column)
    )
    return [
        "-".join(part.zfill(2) for part in parts)
        if all(parts) and _PERIOD_IN_YEAR.fullmatch(parts[-1])
        else parts[-1]
        for parts in zip(*columns, strict=True)
    ]


def _get_week_system(heading: str, label: str, rows: RowBatch) -> Literal["cdc", "iso"]:
    if "iso" in heading:
        return "iso"
    headings = " ".join(map(normalize_name, rows.source.column_names))
    if re.search(r"mmwr|epiweek|weightedili|ilitotal", headings):
        return "cdc"
    if "-W" in label:  # the notation of ISO 8601
        return "iso"
    raise UserError(
        f"{rows.source.name} numbers its weeks, and calendars differ; "
        "name that column mmwr_week or iso_week"
    )


def _infer_unit(days: list[date]) -> Unit:
    if len(days) < 2:
        return "day"
    if all(day.day == 1 for day in days) or all((day + timedelta(1)).day == 1 for day in days):
        return "month"
    is_weekly = all((later - earlier).days % 7 == 0 for earlier, later in pairwise(days))
    return "week" if is_weekly else "day"


def _is_week_dated_by_end(heading: str, day: date) -> bool:
    """`heading` decides if it can. Otherwise a `day` that is a Friday or Saturday ends its week."""
    words = heading.lower()
    if any(word in words for word in ("end", "start", "begin", "commenc")):
        return "end" in words
    if calendar.MONDAY < day.weekday() < calendar.FRIDAY:
        raise UserError(
            f"the reference's weeks may start or end on their dates, such as {day}; "
            "name that column week_start or week_end"
        )
    return day.weekday() in (calendar.FRIDAY, calendar.SATURDAY)


def _get_span(day: date, unit: Unit, is_dated_by_end: bool) -> tuple[date, int]:
    """Return the first day and the length of the period that `day` labels."""
    if unit == "month":
        return day.replace(day=1), calendar.monthrange(day.year, day.month)[1]
    return (day - timedelta(6 * is_dated_by_end), 7) if unit == "week" else (day, 1)
