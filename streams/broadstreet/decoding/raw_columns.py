"""Columns as a format provides them, before validation."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from broadstreet.decoding.case_fields import CaseFields
from broadstreet.schema.validation_errors import RowErrors
from broadstreet_models.arrays import Bools, Floats

_LETTERS = re.compile(r"[^\W\d_]+")
# Twitter marks posts that are only links, tags or mentions with und, zxx and its q codes.
_ENGLISH_OR_UNMARKED = frozenset(
    ("en", "eng", "english", "und", "unknown", "zxx", "art", "qam", "qct", "qht", "qme", "qst")
)


class RecordFormat(msgspec.Struct, gc=False, kw_only=True):
    """One format's record. It declares only the fields that are read; the rest are skipped."""

    sick: bool | None = None

    @classmethod
    def to_columns(cls, records: list[Self]) -> RawColumns:
        """Convert `records` of this format to columns."""
        raise NotImplementedError


class AnyObject(msgspec.Struct, gc=False):
    """An object whose contents do not matter."""


@dataclass(slots=True)
class RawColumns:
    """Unvalidated columns of posts. A column that is None has no value in any row."""

    id: list[Any]
    user: list[Any]
    time: list[Any]
    text: list[str]
    sick: list[bool | None]
    lang: Sequence[str | None] | None = None
    lat: Floats | None = None
    lon: Floats | None = None
    accuracy_m: Floats | None = None
    retweets: list[int] = field(default_factory=list)  # rows that the format marks as such
    located: tuple[list[int], Floats] | None = None  # rows, and their `Position`s
    case_fields: dict[int, CaseFields] = field(default_factory=dict)  # for rows that have any
    errors: RowErrors = field(default_factory=dict)

    def encode_verdicts(self) -> NDArray[np.int8]:
        """Return `sick` as 1, 0, or -1 where it is absent."""
        if self.sick.count(None) == len(self.sick):
            return np.full(len(self.sick), -1, np.int8)
        return np.frombuffer(bytearray([255 if v is None else v for v in self.sick]), np.int8)

    def detect_english(self) -> Bools:
        """Return which rows are not marked as another language."""
        other_languages = {
            code for code in set(self.lang or ()) if code and not _may_be_english(code)
        }
        if not other_languages:
            return np.ones(len(self.text), np.bool_)
        return np.array([code not in other_languages for code in self.lang or ()])

    def get_positions(self) -> tuple[Floats, Floats, Floats, Floats, NDArray[np.int8]]:
        """Return one column for each element of `Position`."""
        columns = np.zeros((5, len(self.text)))
        columns[0] = np.nan if self.lat is None else self.lat
        columns[1] = np.nan if self.lon is None else self.lon
        if self.located:
            rows, positions = self.located
            columns[:, rows] = positions.T
        return columns[0], columns[1], columns[2], columns[3], columns[4].astype(np.int8)


def to_float_column(values: Sequence[float | None]) -> Floats:
    """Convert `values` to an array in which None is NaN."""
    return np.fromiter(values, np.float64, len(values))


def unescape_texts(texts: list[str]) -> list[str]:
    """Undo, once, the three HTML escapes that Twitter writes in `texts`."""
    return [
        text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
        if "&" in text
        else text
        for text in texts
    ]


def _may_be_english(code: str) -> bool:
    language = _LETTERS.search(unicodedata.normalize("NFKC", code).lower())
    return not language or language[0] in _ENGLISH_OR_UNMARKED
