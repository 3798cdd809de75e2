"""Reading the positions of a table of posts, from whichever columns hold them."""

import math
import re
from collections.abc import Sequence

import numpy as np

from broadstreet.decoding.locations import UNKNOWN_BOX, Box, Link, LonLat, locate_posts
from broadstreet.decoding.raw_columns import RawColumns
from broadstreet.files import column_aliases as aliases
from broadstreet.files.column_aliases import normalize_name
from broadstreet.files.column_mapping import format_names
from broadstreet.files.point_cells import CellPoint, is_area, is_empty_point, parse_box, parse_point
from broadstreet.files.point_columns import PointColumn, get_order_by_name
from broadstreet.files.rows import RowBatch
from broadstreet.schema.validation_errors import RowError
from broadstreet_models.arrays import Floats

_URL = re.compile(r"""https?://[^\s"'|]+""")
_CONTEXT_COLUMNS = frozenset(("box", "place_id", "place", "source", "links"))
_BOX_TOLERANCE_DEGREES = 1e-5
_SAME_POINT_DEGREES = 1e-3


class LocationReader:
    """Reads one file's positions."""

    def __init__(self) -> None:
        self._point_columns: dict[str, PointColumn] = {}
        self._unrelated_keys: set[str] = set()  # of columns that contradict `lat` and `lon`
        self._has_degrees = False
        self._uses_x_y: bool | None = None

    def add_locations(self, rows: RowBatch, raw_columns: RawColumns, is_twitter: bool) -> list[str]:
        """Set the positions of `raw_columns` from `rows`, and return the point columns used.

        Raises `UserError` if the order of latitude and longitude in a cell is unknown.
        """
        if rows.cells.keys().isdisjoint(("lat", "lon")) and self._has_x_y_degrees(rows):
            for column, axis in ("lon", "x"), ("lat", "y"):
                rows.cells[column], rows.names[column] = rows.cells.pop(axis), rows.names[axis]
        lat = lon = None
        if rows.cells.keys() & {"lat", "lon"}:
            lat, lon = rows.read_degrees("lat"), rows.read_degrees("lon")
            self._has_degrees |= rows.is_mapped("lat") or not np.isnan(lat).all()
        raw_columns.lat, raw_columns.lon = lat, lon
        if "accuracy_m" in rows.cells:
            raw_columns.accuracy_m = rows.read_numbers("accuracy_m")
        keys, fallback_keys = self._select_point_keys(rows, is_twitter)
        if lat is not None and lon is not None and not rows.is_mapped("lat"):
            self._fill_from_degree_columns(rows, lat, lon)
            for key in fallback_keys:
                self._fill_from_point_column(rows, key, lat, lon)
        if not is_twitter:
            rows.cells.pop("place", None)  # a venue's name
        if keys or rows.cells.keys() & _CONTEXT_COLUMNS:
            raw_columns.located = self._locate_rows(rows, raw_columns, keys, is_twitter)
        return keys

    def _has_x_y_degrees(self, rows: RowBatch) -> bool:
        """Return whether the file has X and Y, and they are degrees."""
        if not rows.cells.keys() >= {"x", "y"}:
            return False
        if self._uses_x_y is None:
            scratch = rows.copy_without_errors()
            x, y = np.abs(scratch.read_degrees("x")), np.abs(scratch.read_degrees("y"))
            invalid_count = np.sum((x > 180) | (y > 90)) + len(scratch.errors)
            valid_count = np.sum((x <= 180) & (y <= 90))
            if valid_count or invalid_count:
                self._uses_x_y = bool(2 * invalid_count < valid_count)
        return bool(self._uses_x_y)

    def _select_point_keys(self, rows: RowBatch, is_twitter: bool) -> tuple[list[str], list[str]]:
        """Return the point columns that outrank `lat` and `lon`, and those that they outrank."""
        if "lat_lon" in rows.cells:
            return ["lat_lon"], []
        keys = rows.list_source_keys("point")
        if rows.is_mapped("point"):
            return keys, []
        names = {key: normalize_name(rows.names[key]) for key in keys}
        if is_twitter:  # beside Twint's `near`, `geo` is the search circle
            has_near = "near" in rows.source.column_names
            excluded = (*aliases.PROFILE_LOCATION_NAMES, *["geo"] * has_near)
            keys = [key for key in keys if names[key] not in excluded]
        if not (self._has_degrees and "lat" in rows.cells):
            return keys, []
        if rows.is_mapped("lat") or not is_twitter:
            return [], keys
        preferred = [key for key in keys if get_order_by_name(names[key], is_twitter) is not None]
        return preferred, [key for key in keys if key not in preferred]

    def _fill_from_degree_columns(self, rows: RowBatch, lat: Floats, lon: Floats) -> None:
        """Fill the gaps in `lat` and `lon` from other such pairs of columns, or from X and Y."""
        sources = rows.list_source_keys("lat"), rows.list_source_keys("lon")
        pairs = list(zip(*sources, strict=False))[1:]
        if self._has_x_y_degrees(rows):
            pairs.append(("y", "x"))
        for keys in pairs:
            other_lat, other_lon = map(rows.copy_without_errors().read_degrees, keys)
            self._fill_gaps(rows, keys, np.array([other_lon, other_lat]), lat, lon)

    def _fill_from_point_column(self, rows: RowBatch, key: str, lat: Floats, lon: Floats) -> None:
        """Fill the gaps in `lat` and `lon` from the column `key`. Rows with both give its order."""
        texts, column = rows.read_texts(key), self._get_point_column(rows, key)
        gaps = np.flatnonzero(np.isnan(lat) & np.isnan(lon)).tolist()
        if key in self._unrelated_keys or not any(column.parse_cell(texts[row]) for row in gaps):
            return
        cells = {row: cell for row, text in enumerate(texts) if (cell := column.parse_cell(text))}
        points = np.full((2, len(rows)), np.nan)
        points[:, list(cells)] = np.transpose([cell[:2] for cell in cells.values()])
        if column.is_lat_first is None and np.isfinite(points[0] + lat).any():
            column.is_lat_first = not _match_points(points, lat, lon)
        points[:, list(cells)] = np.transpose(list(column.order_cells(cells).values()))
        self._fill_gaps(rows, [key], points, lat, lon)

    def _fill_gaps(
        self, rows: RowBatch, keys: Sequence[str], points: Floats, lat: Floats, lon: Floats
    ) -> None:
        """Copy `points`, from the columns `keys`, to the rows that have no `lat` and `lon`.

        Points that differ where a row has both describe something else, such as a town.
        """
        if not _match_points(points, lat, lon):
            self._unrelated_keys.add(keys[0])
        is_gap = np.isnan(lat) & np.isnan(lon) & np.isfinite(points).all(axis=0)
        if not is_gap.any():
            return
        names = format_names([rows.names[key] for key in keys])
        if keys[0] in self._unrelated_keys:
            note = f"not reading {names}: its points differ from `lat` and `lon`; see --column"
        else:
            note = f"reading {names} where `lat` and `lon` are empty"
            lon[is_gap], lat[is_gap] = points[:, is_gap]
        rows.source.add_note(note)

    def _get_point_column(self, rows: RowBatch, key: str) -> PointColumn:
        if key not in self._point_columns:
            self._point_columns[key] = PointColumn(rows, key)
        return self._point_columns[key]

    def _locate_rows(
        self, rows: RowBatch, raw_columns: RawColumns, keys: Sequence[str], is_twitter: bool
    ) -> tuple[list[int], Floats]:
        points: list[LonLat | None] = [None] * len(rows)
        boxes = rows.map_cells("box", parse_box)
        for key in keys:
            _read_point_cells(rows, key, self._get_point_column(rows, key), points, boxes)
        has_place = _read_places(rows, points, boxes)
        if raw_columns.lat is not None and raw_columns.lon is not None:
            # Beside Twitter's own point, `lat` and `lon` are derived from the place or profile.
            _add_degrees(
                raw_columns.lat,
                raw_columns.lon,
                points,
                boxes,
                are_derived=bool(keys) and is_twitter,
            )
        if _is_snscrape(rows, keys):  # it gives a corner of the place's box as the point
            points = [
                None if place else point for point, place in zip(points, has_place, strict=True)
            ]
        sources, links = rows.read_texts("source"), rows.read_texts("links")
        tags = zip(points, boxes, has_place, strict=True)
        tagged = [row for row, row_tags in enumerate(tags) if any(row_tags)]
        return tagged, locate_posts(
            [points[row] for row in tagged],
            lambda index: boxes[tagged[index]] or UNKNOWN_BOX,
            [sources[row] for row in tagged],
            [[*map(Link, _URL.findall(links[row].replace("\\/", "/")))] for row in tagged],
            is_twitter=is_twitter,
        )


def _match_points(points: Floats, lat: Floats, lon: Floats) -> bool:
    """Return whether `points` equal `lon` and `lat` in at least half the rows that have both."""
    distances = np.abs(points - [lon, lat]).max(axis=0)
    return bool(np.sum(distances <= _SAME_POINT_DEGREES) >= np.sum(distances > _SAME_POINT_DEGREES))


def _read_point_cells(
    rows: RowBatch,
    key: str,
    column: PointColumn,
    points: list[LonLat | None],
    boxes: list[Box | None],
) -> None:
    """Fill the entries of `points` that are None, and `boxes`, from the column `key`."""
    cells: dict[int, CellPoint] = {}
    for row, text in enumerate(rows.read_texts(key)):
        if not text or points[row]:
            continue
        if cell := column.parse_cell(text):
            cells[row] = cell
        elif is_area(text):
            boxes[row] = boxes[row] or parse_box(text)
        elif not (column.is_free_text or is_empty_point(text)):
            detail = f"{format_names([rows.names[key]])} is not a point like [-73.99, 40.73]"
            rows.errors.setdefault(row, RowError("bad_point", detail))
    for row, point in column.order_cells(cells).items():
        points[row] = point


def _read_places(
    rows: RowBatch, points: list[LonLat | None], boxes: list[Box | None]
) -> list[bool]:
    """Return which rows have a place. Twint's `place` is instead the point, latitude first."""
    has_place = list(map(bool, rows.read_nullable_texts("place_id")))
    for row, text in enumerate(rows.read_nullable_texts("place") if "place" in rows.cells else ()):
        if not text.strip("{}[]"):
            continue
        if is_area(text):
            boxes[row] = boxes[row] or parse_box(text)
        elif (cell := parse_point(text)) and cell.notation == "geojson":
            points[row] = points[row] or (cell.second, cell.first)
            continue
        has_place[row] = True
    return has_place


def _add_degrees(
    lat: Floats,
    lon: Floats,
    points: list[LonLat | None],
    boxes: list[Box | None],
    are_derived: bool,
) -> None:
    """Fill `points` from `lat` and `lon`, except with values that only represent a place."""
    for row, point in enumerate(zip(lon.tolist(), lat.tolist(), strict=True)):
        if points[row] or (math.isnan(point[0]) and math.isnan(point[1])):
            continue
        box = boxes[row]
        if box and not math.isnan(box.lat):
            if not _is_center_or_corner(point, box):
                points[row] = point
        elif are_derived:
            boxes[row] = UNKNOWN_BOX
        else:
            points[row] = point


def _is_center_or_corner(point: LonLat, box: Box) -> bool:
    east, north = abs(point[0] - box.lon), abs(point[1] - box.lat)
    from_corner = max(abs(east - box.lon_radius), abs(north - box.lat_radius))
    return min(max(east, north), from_corner) <= _BOX_TOLERANCE_DEGREES


def _is_snscrape(rows: RowBatch, keys: Sequence[str]) -> bool:
    if not rows.cells.keys() & {"place", "place_id"}:
        return False
    if not aliases.SNSCRAPE_NAMES.isdisjoint(map(normalize_name, rows.source.column_names)):
        return True
    return any("longitude" in cell for key in keys for cell in rows.cells[key])
