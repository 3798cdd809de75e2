"""Parsing a column of times to whole UTC seconds."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from email.utils import parsedate_to_datetime
from typing import Any

import numpy as np

from broadstreet.core.timestamps import MAX_TIME_S
from broadstreet.decoding.twitter_time import is_twitter_time, parse_twitter_times
from broadstreet.schema.validation_errors import RowErrors, ValidationError, map_catching
from broadstreet_models.arrays import Ints

_EPOCH, _SECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(seconds=1)
_NAIVE_EPOCH = _EPOCH.replace(tzinfo=None)
_UNPARSED = -1
_MIN_EPOCH_S = 10**8  # smaller numbers are a spreadsheet's days, or dates like 20100518
_DATE_CHARACTERS, _MAX_CHARACTERS = 10, 100
_NUMBER = re.compile(r"-?\d{1,20}(\.\d+)?([eE]\+?\d+)?")
_ROUNDED_NUMBER = re.compile(r"\d([.,]\d{1,5})?E\+\d+")  # by a spreadsheet
_ALL_DIGITS = re.compile(r"((?:19|20)[0-9]{6})([0-9]{4}|[0-9]{6})")
_MAIL_DATE = re.compile(r"\w{3}, \d\d? \w{3} \d{4} \d\d:\d\d:\d\d ([+-]\d{4}|GMT)")
_DIGITS_TO_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_ISO_TIME = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?P<fraction>\.\d{1,9}|)(?P<offset>Z|[+-]\d\d:\d\d)",
    re.ASCII,
)


class TimestampParser:
    """Parses ISO 8601, Twitter's formats and Unix times. A time with no zone is in `zone`."""

    def __init__(self, zone: tzinfo = UTC) -> None:
        self._zone = zone

    def parse_column(self, values: Sequence[Any], errors: RowErrors) -> Ints:
        """Return the seconds of each of `values`, and add the invalid rows to `errors`.

        Values in the format of the first are parsed together, and the others one by one.
        """
        first = values[0] if values else None
        if not isinstance(first, str) or first.isdigit():
            seconds = _parse_epoch_column(values)
        elif is_twitter_time(first):
            seconds = parse_twitter_times(values)
        elif (uniform_seconds := _parse_uniform_column(values)) is not None:
            seconds = uniform_seconds
        else:
            seconds = self._parse_iso_column(values)
        for row in ((seconds < 0) | (seconds > MAX_TIME_S)).nonzero()[0].tolist():
            try:
                seconds[row] = self.parse_value(values[row])
            except ValidationError as error:
                errors.setdefault(row, error.row_error)
        return seconds

    def parse_other_format(self, text: str) -> datetime:
        """Parse `text`, which is neither ISO 8601 nor a number. Raises `ValueError`."""
        if _MAIL_DATE.fullmatch(text):
            return parsedate_to_datetime(text.replace("-0000", "+0000"))
        if not is_twitter_time(text):
            raise ValueError
        return datetime.strptime(text[4:], "%b %d %H:%M:%S %z %Y")

    def _parse_iso_column(self, texts: Sequence[Any]) -> Ints:
        datetimes, failures = map_catching(datetime.fromisoformat, texts, (ValueError, TypeError))
        rows = np.delete(np.arange(len(texts)), list(failures))
        seconds = np.full(len(texts), _UNPARSED)
        in_utc = self._zone is UTC
        seconds[rows] = [
            (parsed - _EPOCH) // _SECOND
            if parsed.tzinfo
            else (parsed - _NAIVE_EPOCH) // _SECOND
            if in_utc and ":" in texts[row]
            else _UNPARSED
            for row, parsed in zip(rows.tolist(), datetimes, strict=True)
        ]
        return seconds

    def parse_value(self, value: object) -> int:
        """Return the seconds of one `value`. Raises `ValidationError`."""
        try:
            seconds = self._parse_text("" if value is None else str(value).strip())
        except ValidationError:
            raise
        except ValueError, OverflowError:
            raise ValidationError("bad_time", "`time` is not like 2010-05-18T14:05:00Z") from None
        if not 0 <= seconds <= MAX_TIME_S:
            raise ValidationError("bad_time", "`time` is before 1970 or after 9999")
        return seconds

    def _parse_text(self, text: str) -> int:
        if not text:
            raise ValidationError("bad_time", "`time` is missing or empty")
        if digits := _ALL_DIGITS.fullmatch(text):
            text = "T".join(digits.groups())
        elif _ROUNDED_NUMBER.fullmatch(text):
            raise ValidationError(
                "bad_time", "`time` is rounded, as in 1.62E+12; export it as text"
            )
        elif _NUMBER.fullmatch(text):
            return _scale_to_seconds(int(text) if text.isdigit() else int(float(text)))
        try:
            parsed = datetime.fromisoformat(text.upper())
        except ValueError:
            if len(text) > _MAX_CHARACTERS:
                raise
            parsed = self.parse_other_format(text)
        if len(text) <= _DATE_CHARACTERS:
            raise ValidationError("bad_time", "`time` is a date with no time of day")
        return (parsed - _EPOCH) // _SECOND if parsed.tzinfo else self._convert_local_time(parsed)

    def _convert_local_time(self, parsed: datetime) -> int:
        offset = self._zone.utcoffset(parsed) or timedelta()
        if offset != self._zone.utcoffset(parsed.replace(fold=1)):
            detail = f"clocks in {self._zone} skipped or repeated this `time`; give its UTC offset"
            raise ValidationError("ambiguous_time", detail)
        return (parsed - offset - _NAIVE_EPOCH) // _SECOND


def _parse_uniform_column(texts: Sequence[Any]) -> Ints | None:
    """Parse `texts` with numpy, if all are valid ISO times with the first's layout and offset."""
    if not (first := _ISO_TIME.fullmatch(texts[0])):
        return None
    try:
        lines, layout = "\n".join([*texts, ""]).encode(), f"{first[0]}\n".encode()
        if lines.translate(_DIGITS_TO_ZEROS) != layout.translate(_DIGITS_TO_ZEROS) * len(texts):
            return None
        rows = np.frombuffer(lines, f"S19,S{len(first['fraction'])},S{len(first['offset'])},S1")
        if (rows["f2"] != rows["f2"][0]).any():
            return None
        offset = datetime.fromisoformat(first[0]).utcoffset() or timedelta()
        return rows["f0"].astype("M8[s]").view(np.int64) - offset // _SECOND
    except TypeError, ValueError:
        return None


def _parse_epoch_column(values: Sequence[Any]) -> Ints:
    """Parse the `values` that are Unix seconds of 10 digits or milliseconds of 13."""
    exact = (int(v) if type(v) is str and len(v) < 14 and v.isdecimal() else v for v in values)
    numbers = np.array([v if type(v) is int and 0 < v < 10**13 else 0 for v in exact], np.int64)
    seconds = np.where(numbers >= 10**12, numbers // 1000, numbers)
    return np.where((seconds >= 10**9) & (seconds < 10**10), seconds, _UNPARSED)


def _scale_to_seconds(number: int) -> int:
    """Convert `number` from seconds, milli-, micro- or nanoseconds. Unambiguous after 1973."""
    if 0 <= number < _MIN_EPOCH_S:
        detail = "`time` is too small for seconds since 1970; save spreadsheet dates as text"
        raise ValidationError("bad_time", detail)
    for _ in range(3):
        if number >= 1000 * _MIN_EPOCH_S:
            number //= 1000
    return number
