"""Choosing and combining the time columns of a table of posts."""

import re
from datetime import UTC

from broadstreet.files.column_aliases import normalize_name
from broadstreet.files.date_parser import has_zone, is_time_of_day
from broadstreet.files.rows import RowBatch, is_missing
from broadstreet.schema.validation_errors import ValidationError

_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-]?)([0-9]{1,4})(?::([0-9]{2}))?(?:\.0)?")
_ZONE_NAME = re.compile(r"[A-Z]{1,5}|[A-Za-z]+/[A-Za-z0-9_/+-]+")
# These are in UTC or the collector's zone. A zone column beside one describes the user.
_RECORD_TIME_NAMES = ("createdat", "created", "tweetcreated")
_UTC_OFFSET = "+00:00"
_MAX_OFFSET_HOURS = 14


def read_times(rows: RowBatch, is_twitter: bool) -> tuple[list[str], list[str]]:
    """Return each row's time as text, and the keys of the columns that it came from.

    A column whose times have a zone outranks one whose times have none.
    """
    keys = rows.list_source_keys("time")
    if rows.is_mapped("date") and not rows.is_mapped("time"):
        keys = [key for key in keys if is_time_of_day(_get_first_value(rows, key))]
    absolute_key = next((key for key in keys if _is_absolute(rows, key)), None)
    if absolute_key is None:
        return _read_local_times(rows, keys, is_twitter)
    has_fallback = len(keys) > 1 or "date" in rows.cells
    times = (
        rows.read_nullable_texts(absolute_key) if has_fallback else rows.read_texts(absolute_key)
    )
    if rows.source.context.zone is not UTC and _is_named_utc(rows, absolute_key):
        times = [time if not time or has_zone(time) else time + _UTC_OFFSET for time in times]
    if has_fallback and not all(times):
        others = [key for key in keys if key != absolute_key]
        fallbacks, _ = _read_local_times(rows, others, is_twitter)
        times = [time or fallback for time, fallback in zip(times, fallbacks, strict=True)]
    return times, [absolute_key]


def _read_local_times(
    rows: RowBatch, keys: list[str], is_twitter: bool
) -> tuple[list[str], list[str]]:
    filled = [key for key in keys if _get_first_value(rows, key)]
    if "date" in rows.cells:
        clocks = [key for key in filled if is_time_of_day(_get_first_value(rows, key))]
        used = ["date", *(clocks or filled)[:1]]
        times = [
            f"{day} {time}" if is_time_of_day(time) else time or day
            for day, time in zip(rows.read_texts("date"), rows.read_texts(used[-1]), strict=True)
        ]
        used = used if clocks else used[-1:]
    else:
        dated = [key for key in filled if not is_time_of_day(_get_first_value(rows, key))]
        used = (dated or keys)[:1]
        times = rows.read_texts(used[0] if used else "")
    if used and "timezone" in rows.cells and _uses_zone_column(rows, used[-1], is_twitter):
        zones = rows.map_cells("timezone", lambda text: _format_zone(rows, text, is_twitter))
        times = [
            time if not zone or not time or has_zone(time) else time + zone
            for time, zone in zip(times, zones, strict=True)
        ]
        used.append("timezone")
    return times, used


def _uses_zone_column(rows: RowBatch, time_key: str, is_twitter: bool) -> bool:
    """Return whether the zone column applies to the column `time_key`. If not, say so."""
    time_name, zone_name = rows.names[time_key], rows.names["timezone"]
    # Twint writes `timezone`. Twitter's own `time_zone` and `utc_offset` are the profile's.
    is_profile_zone = is_twitter and zone_name.lower() != "timezone"
    is_record_time = normalize_name(time_name) in _RECORD_TIME_NAMES
    if rows.is_mapped("timezone") or not (is_profile_zone or is_record_time):
        return True
    rows.source.add_note(
        f"`{time_name}` is read as {rows.source.context.zone}; "
        f"if it is local time, add --column timezone={zone_name}",
    )
    return False


def _format_zone(rows: RowBatch, text: str, is_twitter: bool) -> str:
    """Return the suffix that puts a time in the zone `text`, which is a name or an offset."""
    if is_missing(text):
        return ""
    if text.upper() in ("UTC", "GMT", "Z"):
        return _UTC_OFFSET
    if match := _OFFSET.fullmatch(text):
        sign, digits, minutes = match[1] or "+", match[2], match[3] or "00"
        # A spreadsheet writes Twint's -0400 as -400. Elsewhere that may be minutes.
        if len(digits) == 4 or (len(digits) == 3 and is_twitter):
            digits, minutes = digits[:-2], digits[-2:]
        if len(digits) <= 2 and int(digits) <= _MAX_OFFSET_HOURS and minutes in ("00", "30", "45"):
            return f"{sign}{digits:0>2}:{minutes}"
    elif _ZONE_NAME.fullmatch(text):
        return f" {text}"
    if rows.source.context.zone is UTC:
        detail = "`timezone` is not like -04:00 or America/New_York; add --timezone to replace it"
        raise ValidationError("ambiguous_time", detail)
    return ""


def _get_first_value(rows: RowBatch, key: str) -> str:
    return next((cell.strip() for cell in rows.cells[key] if not is_missing(cell.strip())), "")


def _is_named_utc(rows: RowBatch, key: str) -> bool:
    return "utc" in normalize_name(rows.names[key])


def _is_absolute(rows: RowBatch, key: str) -> bool:
    value = _get_first_value(rows, key)
    if not value or is_time_of_day(value):
        return False
    return has_zone(value) or _is_named_utc(rows, key)
