"""Parsing a column of Twitter's times, such as `Wed Jun 02 08:15:00 +0000 2021`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from broadstreet_models.arrays import Ints

INVALID = np.iinfo(np.int64).min

_MONTH_NAMES = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH_KEYS = np.array([int.from_bytes(name.encode()) for name in _MONTH_NAMES])
_MONTH_ORDER = np.argsort(_MONTH_KEYS)
# The range of each character. The last is the padding, which a longer text lacks.
_MIN_CODES = np.frombuffer(b"AAA AAA 00 00:00:00 +0000 0000\0", np.uint8)[:, None]
_MAX_CODES = np.frombuffer(b"zzz zzz 39 29:59:59 -2959 9999\0", np.uint8)[:, None]
_WIDTH = len(_MIN_CODES)


def is_twitter_time(text: str) -> bool:
    """Return whether `text` has the length of a Twitter time, and its month."""
    return len(text) == _WIDTH - 1 and text[4:7] in _MONTH_NAMES


def parse_twitter_times(values: Sequence[Any]) -> Ints:
    """Return the UTC seconds of each of `values`, or INVALID.

    >>> parse_twitter_times(["Thu Jan 01 03:00:05 +0200 1970"]).tolist()
    [3605]
    """
    wide = np.array(values, f"U{_WIDTH}").view(np.uint32).reshape(-1, _WIDTH)
    codes = np.minimum(wide, 0xFF).astype(np.uint8).T.copy()
    is_valid = ((codes >= _MIN_CODES) & (codes <= _MAX_CODES)).all(axis=0)

    def read_pair(index: int) -> Ints:
        return np.asarray(codes[index] * np.int64(10) + codes[index + 1] - 11 * ord("0"))

    keys = codes[4] * np.int64(1 << 16) + codes[5] * np.int64(1 << 8) + codes[6]
    month = _MONTH_ORDER[_MONTH_KEYS.searchsorted(keys, sorter=_MONTH_ORDER) % 12]
    day, hour, minute, second, offset_h, offset_min = map(read_pair, (8, 11, 14, 17, 21, 23))
    months = (100 * read_pair(26) + read_pair(28) - 1970) * 12 + month
    start, stop = (each.view("M8[M]").astype("M8[D]").view("i8") for each in (months, months + 1))
    sign = ord(",") - codes[20].astype(np.int64)  # the comma lies between plus and minus
    is_valid &= (_MONTH_KEYS[month] == keys) & (day > 0) & (day <= stop - start)
    is_valid &= (hour < 24) & (offset_h < 24) & (sign != 0)
    minutes = ((start + day - 1) * 24 + hour - sign * offset_h) * 60 + minute - sign * offset_min
    return np.where(is_valid, minutes * 60 + second, INVALID)
