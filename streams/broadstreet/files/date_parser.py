"""Parsing dates in the formats of people and spreadsheets."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dateutil import parser

from broadstreet.core.errors import UserError
from broadstreet.decoding.timestamp_parser import TimestampParser
from broadstreet.files.input_stream import InputStream
from broadstreet.schema.validation_errors import RowErrors, ValidationError
from broadstreet_models.arrays import Ints

_CLOCK = re.compile(
    r"T?(?<![0-9])(?P<hour>[0-9]{1,2})(?P<rest>:[0-9]{2}(:[0-9]{2})?)([.,][0-9]+)?"
    r"\s*(?P<half>[AP]M\b)?\s*(?P<utc>(UTC|GMT|Z)\b)?\s*(?P<offset>[+-][0-9]{1,2}(:?[0-9]{2})?)?",
    re.IGNORECASE,
)
_NUMERIC_DATE = re.compile(
    r"(?<![0-9./-])([0-9]{1,2})[./-] ?([0-9]{1,2})[./-] ?[0-9]{2,4}(?![0-9])"
)
_ZONE_NAME = re.compile(
    r"(?<![A-Za-z])(?:[A-Z][a-z]+/[A-Za-z0-9_/+-]+"
    r"|(?!(?:UTC|GMT|MON|TUES?|WED|THUR?S?|FRI|SAT|SUN|JAN|FEB|MAR|MARCH|APR|APRIL|MAY|JUNE?|JULY?"
    r"|AUG|SEPT?|OCT|NOV|DEC|AM|PM|ST|ND|RD|TH|AT|OF)(?![A-Z]))[A-Z]{2,5}(?![A-Za-z]))"
)
_ZONE_DESCRIPTION = re.compile(r" ?(\([^()]*\)|\[[^\[\]]*\])$")  # as JavaScript and Java append
_EPOCH_NUMBER = re.compile(r"1[0-9]{9}(?:[0-9]{3}){0,3}(\.[0-9]+)?")
_DEFAULTS = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 2, tzinfo=UTC))
_MAX_LENGTH = 64
_MIN_MAJORITY_RATIO = 20
_AMBIGUOUS_ORDER = (
    "dates like 01/02/2010 may be day first or month first; add --day-first or --month-first"
)


class DateParser(TimestampParser):
    """Parses one file's dates.

    The order of day and month is never guessed. It comes from an option, or from a date such as
    13/02/2010 in the same or an earlier batch. In a file with both orders, each date must be
    unambiguous.
    """

    def __init__(self, source: InputStream) -> None:
        super().__init__(source.context.zone)
        self._file_name = source.name
        self._day_first = source.context.day_first
        self._has_mixed_order = False
        self._pending_batch: Sequence[Any] = ()

    def parse_column(self, values: Sequence[Any], errors: RowErrors) -> Ints:
        self.set_batch(values)
        return super().parse_column(values, errors)

    def set_batch(self, values: Sequence[Any]) -> None:
        """Set the batch `values` from which the order of day and month may be inferred."""
        self._pending_batch = values

    def parse_other_format(self, text: str) -> datetime:
        description = _ZONE_DESCRIPTION.search(text)
        text = text[: description.start()] if description else text
        zone_name = _ZONE_NAME.search(text)
        text = _ZONE_NAME.sub("", text)
        if (clock := _CLOCK.search(text)) is None:
            self._parse_day(text)
            raise ValidationError("bad_time", "`time` is a date with no time of day")
        date_text = f"{text[: clock.start()]} {text[clock.end() :]}"
        value = datetime.combine(self._parse_day(date_text.strip(" ,")), _parse_time_of_day(clock))
        if value.tzinfo or not (match := zone_name or description):
            return value
        return self._apply_zone_name(value, match[0].strip(" ()[]"))

    def _apply_zone_name(self, value: datetime, name: str) -> datetime:
        """Return `value` in the IANA zone `name`, or in `--timezone` if `name` abbreviates it."""
        if name in ("UTC", "GMT"):
            return value.replace(tzinfo=UTC)
        try:
            zone = ZoneInfo(name) if "/" in name else self._zone
        except ZoneInfoNotFoundError, OSError:
            raise ValueError from None
        folds = (value.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
        matches = [each for each in folds if "/" in name or each.tzname() == name]
        if len({each.utcoffset() for each in matches}) == 1:
            return matches[0]
        if matches:
            detail = "clocks in its zone skipped or repeated this `time`; give its UTC offset"
        else:
            detail = (
                "`time` has a zone's abbreviation, which may mean several; "
                "add --timezone with a zone that uses it on that date, or give its UTC offset"
            )
        raise ValidationError("ambiguous_time", detail)

    def parse_date(self, text: str) -> date:
        """Return the date in `text`, ignoring any time of day.

        Raises `ValueError` for a bad one, and `UserError` if the file's order is unknown.
        """
        return (
            self.parse_other_format(_ZONE_NAME.sub("", text)).date()
            if ":" in text
            else self._parse_day(text)
        )

    def _parse_day(self, text: str) -> date:
        if self._day_first is None and self._pending_batch and not self._has_mixed_order:
            self._infer_day_order()
        return _parse_date_text(text, self._day_first)

    def _infer_day_order(self) -> None:
        values, self._pending_batch = self._pending_batch, ()
        matches = (_NUMERIC_DATE.search(v[:_MAX_LENGTH]) for v in values if isinstance(v, str))
        pairs = [(int(match[1]), int(match[2])) for match in matches if match]
        day_first = sum(second <= 12 < first for first, second in pairs)
        month_first = sum(first <= 12 < second for first, second in pairs)
        ambiguous_count = sum(
            first != second and max(first, second) <= 12 for first, second in pairs
        )
        if max(day_first, month_first) > _MIN_MAJORITY_RATIO * min(day_first, month_first):
            self._day_first = day_first > month_first
        elif day_first:
            self._has_mixed_order = True
        elif 2 * ambiguous_count > len(values):  # a minority of such dates is only rejected
            raise UserError(f"{self._file_name}: {_AMBIGUOUS_ORDER}")


def is_time_of_day(text: str) -> bool:
    """Return whether `text` is a time with no date."""
    return bool(_CLOCK.fullmatch(text))


def has_zone(text: str) -> bool:
    """Return whether the time `text` has a UTC offset, says UTC, or counts from 1970."""
    clock = _CLOCK.search(text[:_MAX_LENGTH])
    return bool((clock["utc"] or clock["offset"]) if clock else _EPOCH_NUMBER.fullmatch(text))


@lru_cache(4096)
def _parse_date_text(text: str, day_first: bool | None) -> date:
    if len(text) > _MAX_LENGTH:
        raise ValueError
    numeric = _NUMERIC_DATE.search(text)
    if numeric and day_first is None:
        first, second = int(numeric[1]), int(numeric[2])
        if first != second and max(first, second) <= 12:
            raise ValidationError("ambiguous_time", _AMBIGUOUS_ORDER)
        day_first = first > 12
    try:
        # dateutil fills in what is missing from a default, so two must agree.
        first_result, second_result = (
            parser.parse(text, default=default, dayfirst=bool(numeric and day_first), ignoretz=True)
            for default in _DEFAULTS
        )
    except ArithmeticError:
        raise ValueError from None
    if first_result.date() != second_result.date() or first_result.time() != time():
        raise ValueError
    if numeric and first_result.day != int(numeric[1 if day_first else 2]):
        raise ValidationError("bad_time", "the date has its day and month the other way round")
    return first_result.date()


def _parse_time_of_day(clock: re.Match[str]) -> time:
    hour, meridiem, offset = int(clock["hour"]), clock["half"], clock["offset"] or ""
    if meridiem:
        if hour > 12:
            raise ValueError
        hour = hour % 12 + 12 * (meridiem.upper() == "PM")
    if len(offset.replace(":", "")) in (2, 4):
        offset = f"{offset[0]}0{offset[1:]}"
    return time.fromisoformat(f"{hour:02}{clock['rest']}{offset or ('Z' if clock['utc'] else '')}")
