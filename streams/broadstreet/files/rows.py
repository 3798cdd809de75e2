"""A batch of table rows as text, and the parsing of its columns."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from broadstreet.decoding.validator import POINT_OUT_OF_RANGE
from broadstreet.files.column_aliases import COLUMN_ALIASES, normalize_name
from broadstreet.files.input_stream import InputStream
from broadstreet.schema.ids import read_ids
from broadstreet.schema.validation_errors import RowError, RowErrors, ValidationError, map_catching
from broadstreet_models.arrays import Bools, Floats

SPREADSHEET_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!")

_MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n", "-"))
# A spreadsheet saves booleans in its own language.
_TRUE_TEXTS = "true,1,1.0,yes,t,y,sick,wahr,vrai,verdadero,verdadeiro,vero,waar"
_FALSE_TEXTS = "false,0,0.0,no,f,n,other,not sick,falsch,faux,falso,onwaar"
_FLAGS = {
    **dict.fromkeys(_TRUE_TEXTS.split(","), True),
    **dict.fromkeys(_FALSE_TEXTS.split(","), False),
    **dict.fromkeys(_MISSING),
}
# As R, pandas and databases write them. Someone may really be called Na or Nan.
_NULLS = frozenset(
    ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "<NA>", "\\N", *SPREADSHEET_ERRORS)
)
_BEARING = re.compile(r"([0-9.]+) ?°? ?([NSEW])", re.IGNORECASE)
_ROUNDED_ID = re.compile(r"[0-9]([.,][0-9]+[eE]\+?|[eE]\+)[0-9]+|[0-9]{16,}\.0+")
_GROUPED_ID = re.compile(r"[0-9]{1,3}([.,\s][0-9]{3})+")
_OBJECT_START = re.compile(r"""\{u?['"]|[A-Z]\w*\(\w+=""")
# The object's own id precedes any nested object, except the `_json` in which tweepy keeps it.
_OBJECT_ID = re.compile(
    r"""(?:\{|\w+\()(?:_json=\{|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[^'"{}()])*?"""
    r"""(?:['"]id['"]: ?|\bid=)['"]?([0-9]+)['"L]?[,})]"""
)
# Python's bytes, and the ways to keep a spreadsheet from rounding a number.
_QUOTED_ID = re.compile(r"""b'([\w.@-]+)'|=?"([0-9]+)"|'([0-9]+)'?""")
_WHOLE_WITH_POINT = re.compile(r"([0-9]{1,15})\.0")
_THOUSANDS_SPACE = re.compile(r"(?<=[0-9]) (?=[0-9]{3}\b)")
_THOUSANDS_OR_DECIMALS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")


@dataclass(slots=True)
class RowBatch:
    """Methods record invalid cells in `errors`, and `reject_invalid` rejects those rows."""

    source: InputStream
    lines: Sequence[int]
    cells: dict[str, list[str]]
    errors: RowErrors = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)  # the file's name for each key of `cells`

    def __len__(self) -> int:
        return len(self.lines)

    def copy_without_errors(self) -> RowBatch:
        """Return a batch of the same cells, in which an invalid cell rejects no row of this one."""
        return RowBatch(self.source, self.lines, self.cells)

    def is_mapped(self, column: str) -> bool:
        """Return whether `column` was found by the name or position that `--column` gave."""
        mapped = self.source.context.columns.get(column)
        if mapped is None or column not in self.cells:
            return False
        return mapped.isdecimal() or normalize_name(mapped) == normalize_name(self.names[column])

    def list_source_keys(self, column: str) -> list[str]:
        """Return the keys in `cells` of all the file's columns that match `column`, best first."""
        if not self.is_mapped(column):
            keys = (f"{column}:{alias}" for alias in COLUMN_ALIASES[column])
            if present := [key for key in keys if key in self.cells]:
                return present
        return [column] if column in self.cells else []

    def report_columns(self, keys_by_column: Mapping[str, Sequence[str]] = {}) -> None:
        """Report which columns are read. `keys_by_column` overrides the sources of some."""
        defaults = {key: [key] for key in self.cells if ":" not in key}
        names = {
            column: [self.names[key] for key in keys if self.names.get(key)]
            for column, keys in (defaults | dict(keys_by_column)).items()
        }
        if names := {column: each for column, each in names.items() if each}:
            self.source.report_columns(names)

    def read_texts(self, column: str) -> list[str]:
        """Return the stripped cells of `column`, all empty if the file lacks it."""
        cells = self.cells.get(column)
        return [""] * len(self) if cells is None else list(map(str.strip, cells))

    def read_nullable_texts(self, column: str) -> list[str]:
        """Return `read_texts(column)` with NULL, NA and the like as empty strings."""
        return _replace_nulls(self.read_texts(column))

    def read_raw_ids(self, column: str) -> list[str]:
        """Return the ids in `column` unvalidated, and add errors for spreadsheet damage."""
        ids = self.read_texts(column)
        if (joined := "".join(ids)).isdecimal():
            return ids
        ids = _replace_nulls(ids)
        if any(character in joined for character in ".,+{'\"( \N{NO-BREAK SPACE}"):
            for row, text in enumerate(ids):
                if match := _WHOLE_WITH_POINT.fullmatch(text) or _QUOTED_ID.fullmatch(text):
                    ids[row] = "".join(match.groups(""))
                elif _ROUNDED_ID.fullmatch(text):
                    self._add_id_error(row, column, "rounded, as in 9.06E+17, which merges ids")
                elif _GROUPED_ID.fullmatch(text):
                    self._add_id_error(row, column, "written in thousands, as in 1,004")
                elif member := _OBJECT_ID.match(text):
                    ids[row] = member[1]
                elif _OBJECT_START.match(text):
                    self._add_id_error(row, column, "saved as a whole object, not as its id")
        return ids

    def read_ids(self, column: str) -> list[str]:
        """Return the validated ids in `column`."""
        return read_ids(self.read_raw_ids(column), column, self.errors)

    def read_degrees(self, column: str) -> Floats:
        """Return `column` as degrees, NaN where missing. A comma is a decimal point."""
        texts = self.read_texts(column)
        if "," in "".join(texts):
            texts = [text.replace(",", ".") for text in texts]
        return self._parse_numbers(column, texts)

    def read_numbers(self, column: str) -> Floats:
        """Return `column` as numbers, NaN where missing."""
        texts = self.read_texts(column)
        for row in [row for row, text in enumerate(texts) if "," in text]:
            if _THOUSANDS_OR_DECIMALS.fullmatch(texts[row]):
                detail = f"the comma in `{column}` may mark thousands or decimals; remove it"
                self.errors.setdefault(row, RowError("bad_field", detail))
            texts[row] = texts[row].replace(",", ".")
        return self._parse_numbers(column, texts)

    def read_required_points(self) -> tuple[Floats, Floats]:
        """Return `lat` and `lon`, and add an error for each row with no valid point."""
        lat, lon = self.read_degrees("lat"), self.read_degrees("lon")
        self.add_errors(
            np.isnan(lat) | np.isnan(lon), RowError("bad_point", "`lat` or `lon` is empty")
        )
        self.add_errors((np.abs(lat) > 90) | (np.abs(lon) > 180), POINT_OUT_OF_RANGE)
        return lat, lon

    def read_flags(self, column: str) -> list[bool | None]:
        """Return `column` as true, false, or None where missing."""

        def parse_flag(text: str) -> bool | None:
            if (word := text.lower()) not in _FLAGS:
                name = column.partition(":")[0]
                raise ValidationError("bad_field", f"`{name}` must be true, false, 1, 0 or empty")
            return _FLAGS[word]

        return self.map_cells(column, parse_flag) if column in self.cells else [None] * len(self)

    def map_cells[T](self, column: str, parse_cell: Callable[[str], T]) -> list[T | None]:
        """Apply `parse_cell`, which may raise `ValidationError`, to `column`'s distinct cells."""
        texts = self.read_texts(column)
        values: dict[str, T] = {}
        errors: dict[str, RowError] = {}
        for text in set(texts):
            try:
                values[text] = parse_cell(text)
            except ValidationError as error:
                errors[text] = error.row_error
        for row, text in enumerate(texts if errors else ()):
            if text in errors:
                self.errors.setdefault(row, errors[text])
        return list(map(values.get, texts))

    def add_errors(self, rows: Bools, row_error: RowError) -> None:
        """Set `row_error` for each row in the mask `rows` that has no error yet."""
        for row in np.flatnonzero(rows).tolist():
            self.errors.setdefault(row, row_error)

    def reject_invalid(self) -> Bools:
        """Reject the rows with errors, count the others as used, and return their mask."""
        self.report_columns()
        context = self.source.context
        for row in sorted(self.errors):
            context.add_reject(self.source.path, self.lines[row], *self.errors[row])
        usable = np.ones(len(self), np.bool_)
        usable[list(self.errors)] = False
        context.used_count += len(self) - len(self.errors)
        return usable

    def _add_id_error(self, row: int, column: str, damage: str) -> None:
        detail = f"`{column}` has been {damage}; export it as text, or name another with --column"
        self.errors.setdefault(row, RowError("bad_id", detail))

    def _parse_numbers(self, column: str, texts: list[str]) -> Floats:
        filled_rows = np.flatnonzero(np.frombuffer(bytes(map(bool, texts)), np.bool_))
        values, failures = map_catching(float, filter(None, texts), (ValueError,))
        numbers = np.full(len(texts), np.nan)
        parsed_rows = np.delete(filled_rows, list(failures)) if failures else filled_rows
        numbers[parsed_rows] = np.fromiter(values, np.float64, len(values))
        for row in filled_rows[list(failures)].tolist():
            try:
                numbers[row] = _parse_formatted_number(texts[row])
            except ValueError:
                self.errors.setdefault(row, RowError("bad_field", f"`{column}` is not a number"))
        return numbers


def _replace_nulls(texts: list[str]) -> list[str]:
    return texts if _NULLS.isdisjoint(texts) else ["" if t in _NULLS else t for t in texts]


def is_missing(text: str) -> bool:
    """Return whether `text` is empty, or a marker such as NA."""
    return text.lower() in _MISSING


def is_false(text: str) -> bool:
    """Return whether `text` is a flag that is false."""
    return _FLAGS.get(text.lower()) is False


def _parse_formatted_number(text: str) -> float:
    if is_missing(text):
        return math.nan
    if bearing := _BEARING.fullmatch(text):
        return float(bearing[1]) * (-1 if bearing[2].upper() in "SW" else 1)
    text = _THOUSANDS_SPACE.sub("", unicodedata.normalize("NFKC", text))
    return float(text.replace("\N{MINUS SIGN}", "-").rstrip("°%"))
