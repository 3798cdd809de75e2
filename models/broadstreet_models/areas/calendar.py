"""Local days and hours. A day number counts days since 1 January 1970."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from broadstreet_models.arrays import Ints
from broadstreet_models.rules import DAY_S, HOUR_S

_EPOCH = date(1970, 1, 1)
_MAX_TIME_S = 250_000_000_000  # short of the year 10000, where `datetime` ends
_QUARTER_HOUR_S = 900  # UTC offsets change only on a quarter of an hour


def to_local_hours(times: Ints, zone: ZoneInfo) -> Ints:
    """Convert the Unix `times` to hours since 1970 on a wall clock in `zone`.

    >>> to_local_hours(np.array([1274191500]), ZoneInfo("America/New_York")) % 24
    array([10])
    """
    days, inverse = np.unique(times // DAY_S, return_inverse=True)
    boundary_offsets_s = [
        [_get_utc_offset_s(day * DAY_S + s, zone) for s in (0, DAY_S - 1)] for day in days.tolist()
    ]
    offsets_s, end_offsets_s = np.array(boundary_offsets_s).T[:, inverse]
    is_transition_day = offsets_s != end_offsets_s
    if is_transition_day.any():
        starts, inverse = np.unique(
            times[is_transition_day] // _QUARTER_HOUR_S * _QUARTER_HOUR_S, return_inverse=True
        )
        offsets_s[is_transition_day] = np.array(
            [_get_utc_offset_s(start, zone) for start in starts.tolist()]
        )[inverse]
    return np.asarray((times + offsets_s) // HOUR_S)


def to_local_day(time: int, zone: ZoneInfo) -> int:
    return (time + _get_utc_offset_s(time, zone)) // DAY_S


def to_date(day: int) -> date:
    return _EPOCH + timedelta(day)


def to_day_number(value: date) -> int:
    return (value - _EPOCH).days


def _get_utc_offset_s(time: int, zone: ZoneInfo) -> int:
    moment = datetime.fromtimestamp(min(max(time, 0), _MAX_TIME_S), zone)
    return int((moment.utcoffset() or timedelta()).total_seconds())
