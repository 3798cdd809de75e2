"""Reading a column that holds each point in one cell, and finding columns that may."""

import re
from collections.abc import Collection

import numpy as np

from broadstreet.core.errors import UserError
from broadstreet.decoding.locations import LonLat
from broadstreet.files import column_aliases as aliases
from broadstreet.files.column_aliases import COLUMN_ALIASES, normalize_name
from broadstreet.files.column_mapping import format_names
from broadstreet.files.input_stream import InputStream
from broadstreet.files.point_cells import CellPoint, parse_point
from broadstreet.files.rows import RowBatch

_POINT_WORD = re.compile(
    r"(?<![a-z])(lat|latitude|lon|lng|longitude|coords?|coordinates?|gps|wkt|geom|geometry"
    r"|easting|northing)(?![a-z])"
)
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_DEGREES = re.compile(r"(?<![0-9:.])[0-9]{1,3}[.,][0-9]{4,}")
_MIN_ORDER_EVIDENCE_SHARE = 0.1
_ANTARCTIC_LAT = -60


class PointColumn:
    """The column `key` of one file. The order of an unlabelled pair is never guessed."""

    def __init__(self, rows: RowBatch, key: str) -> None:
        self.is_lat_first: bool | None = True if key == "lat_lon" else None
        self._source, self._heading = rows.source, rows.names[key]
        self._name = normalize_name(self._heading)
        self._is_mapped = rows.is_mapped(key.partition(":")[0])
        self.is_free_text = self._name in aliases.FREE_TEXT_NAMES and not self._is_mapped
        self._ordered_notations = ("lon_lat",) if self._name == "geo" else ("lon_lat", "geojson")

    def parse_cell(self, text: str) -> CellPoint | None:
        """Return the point in `text`, if any. In free text, a pair needs decimals."""
        cell = parse_point(text)
        is_doubtful = cell and self.is_free_text and cell.notation == "pair" and text.count(".") < 2
        return None if is_doubtful else cell

    def order_cells(self, cells: dict[int, CellPoint]) -> dict[int, LonLat]:
        """Return `cells` with the longitude first. Raises `UserError` if the order is unknown."""
        ordered = self._ordered_notations
        unordered = [cell for cell in cells.values() if cell.notation not in ordered]
        if unordered and self.is_lat_first is None:
            self.is_lat_first = self._detect_order(unordered)
        return {
            row: (second, first)
            if self.is_lat_first and notation not in ordered
            else (first, second)
            for row, (first, second, notation) in cells.items()
        }

    def _detect_order(self, cells: Collection[CellPoint]) -> bool:
        """Return whether the latitude comes first in `cells`, or raise `UserError`."""
        if (by_name := get_order_by_name(self._name, is_twitter=False)) is not None:
            return by_name
        by_name = get_order_by_name(self._name, has_twitter_columns(self._source))
        if self._is_mapped and not by_name:
            return False
        pairs = np.array([cell[:2] for cell in cells])
        over_90 = np.mean((np.abs(pairs) > 90) & (np.abs(pairs) <= 180), axis=0)
        if over_90.max() >= _MIN_ORDER_EVIDENCE_SHARE and not over_90.min():
            return bool(over_90[1])
        if by_name is not None and np.median(pairs[:, 0 if by_name else 1]) > _ANTARCTIC_LAT:
            return by_name
        if self._is_mapped:
            return False
        column = format_names([self._heading]).strip("`")
        raise UserError(
            f"{self._source.name}: the order of latitude and longitude in `{column}` is unknown; "
            f"add --column lat_lon={column} if the latitude is first, "
            f"or --column point={column} if the longitude is"
        )


def has_twitter_columns(source: InputStream) -> bool:
    """Return whether the column names of `source` mark it as an export of tweets."""
    names = set(map(normalize_name, source.column_names))
    return not names.isdisjoint(aliases.TWITTER_NAMES) or names >= {"authorid", "createdat"}


def report_unread_point_columns(source: InputStream) -> None:
    """Name the columns of `source` that look like points, for a file in which none was found."""
    header = list(source.column_names)
    has_degrees = {
        index
        for row in source.get_sample_rows()
        for index, cell in enumerate(row[: len(header)])
        if len(cell) < 80 and _DEGREES.search(cell)
    }
    # A recognized column that gave no point is empty, or is excluded on purpose.
    known = {*COLUMN_ALIASES["lat"], *COLUMN_ALIASES["lon"], *COLUMN_ALIASES["point"]}
    known |= {*COLUMN_ALIASES["box"], *COLUMN_ALIASES["text"], *COLUMN_ALIASES["time"]}
    axes = {*COLUMN_ALIASES["x"], *COLUMN_ALIASES["y"]}
    names = [
        name or f"column {index + 1}"
        for index, name in enumerate(header)
        if known.isdisjoint(map(normalize_name, (name, name.removesuffix(".type"))))
        and (
            index in has_degrees
            or normalize_name(name) in axes
            or _POINT_WORD.search(_CAMEL_CASE_BOUNDARY.sub("_", name).lower())
        )
    ]
    if names:
        source.add_note(
            f"no point was found, but {format_names(names)} may hold one. For degrees, add "
            "--column lat=NAME --column lon=NAME, or for one cell --column point=NAME (longitude "
            "first) or --column lat_lon=NAME. Convert projected coordinates to EPSG:4326",
        )


def get_order_by_name(name: str, is_twitter: bool) -> bool | None:
    """Return whether a pair in the column `name` has its latitude first, or None if unknown."""
    if name in aliases.LAT_FIRST_NAMES or (is_twitter and name in aliases.TWITTER_LAT_FIRST_NAMES):
        return True
    if name in aliases.LON_FIRST_NAMES or (is_twitter and name in aliases.TWITTER_LON_FIRST_NAMES):
        return False
    return None
