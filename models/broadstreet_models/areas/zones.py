"""Layouts, which divide the map into areas. An area is an integer below 2**36."""

import re
from typing import Any, Protocol

import numpy as np

from broadstreet_models.arrays import Floats, Ints
from broadstreet_models.grid import (
    METERS_PER_DEGREE,
    compute_cells,
    compute_centers,
    pack_cells,
    unpack_cells,
)
lazy from broadstreet_models.gazetteer import load_gazetteer

NO_AREA = 0
"""The area of a post that has no position, or fits no area."""

Geometry = dict[str, Any]
"""A GeoJSON geometry."""

# Enough for the signed rows and columns of squares down to 250 m.
_COLUMN_BITS = 18
_GRID_OFFSET = 1 << (_COLUMN_BITS - 1)
_SQUARE_NAME = re.compile(r"([0-9]{1,2}\.[0-9]{3})([NS]) ([0-9]{1,3}\.[0-9]{3})([EW])")


class Layout(Protocol):
    fingerprint: str
    """Equal for layouts that number the same areas in the same way."""

    size_m: float
    """The side of a square as large as the median area."""

    def locate_boxes(
        self, lat: Floats, lon: Floats, lat_radius: Floats, lon_radius: Floats
    ) -> Ints:
        """Return the area that contains each whole box, or NO_AREA. A point has radii of 0."""

    def get_name(self, area: int) -> str:
        """Return the unique public name of `area`."""

    def get_outline(self, area: int) -> Geometry: ...

    def get_center(self, area: int) -> tuple[float, float]:
        """Return the latitude and longitude of a representative point inside `area`."""

    def get_centers(self, areas: Ints) -> tuple[Floats, Floats]:
        """`get_center` for each of `areas`."""

    def get_place_name(self, area: int) -> str:
        """Return a name of `area` for people to read, which need not be unique."""

    def find_area(self, name: str) -> int:
        """Return the area whose `get_name` is `name`, or NO_AREA."""

    def find_nearby_areas(self, area: int, radius_m: float) -> Ints:
        """Return a superset of the areas whose centers are within `radius_m` of that of `area`."""

    def get_fixed_areas(self) -> range:
        """Return the areas that the map draws even when they have no posts."""


class Squares:
    """The grid of cells, at a coarser size.

    >>> squares, point = Squares(1000), np.zeros(1)
    >>> (area,) = squares.locate_boxes(np.array([40.758]), np.array([-73.9855]), point, point)
    >>> squares.get_name(area)
    '40.761N 73.987W'
    """

    def __init__(self, size_m: float) -> None:
        self.size_m = float(size_m)
        self.fingerprint = f"squares of {self.size_m:.10g} m"

    def locate_boxes(
        self, lat: Floats, lon: Floats, lat_radius: Floats, lon_radius: Floats
    ) -> Ints:
        cells = compute_cells(lat - lat_radius, lon - lon_radius, self.size_m)
        row, column = unpack_cells(cells)
        areas = ((row + _GRID_OFFSET) << _COLUMN_BITS) + column + _GRID_OFFSET
        if lat_radius.any() or lon_radius.any():
            areas[cells != compute_cells(lat + lat_radius, lon + lon_radius, self.size_m)] = NO_AREA
        return areas

    def get_name(self, area: int) -> str:
        lat, lon = self.get_center(area)
        return f"{abs(lat):.3f}{'S' if lat < 0 else 'N'} {abs(lon):.3f}{'W' if lon < 0 else 'E'}"

    def get_outline(self, area: int) -> Geometry:
        lat, lon = self.get_center(area)
        half_height = self.size_m / METERS_PER_DEGREE / 2
        half_width = abs(self.get_center(area + 1)[1] - lon) / 2
        south, north = (round(lat + side * half_height, 6) for side in (-1, 1))
        west, east = (round(lon + side * half_width, 6) for side in (-1, 1))
        ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
        return {"type": "Polygon", "coordinates": [ring]}

    def get_center(self, area: int) -> tuple[float, float]:
        lat, lon = self.get_centers(np.array(area))
        return float(lat), float(lon)

    def get_centers(self, areas: Ints) -> tuple[Floats, Floats]:
        row, column = np.divmod(areas, 1 << _COLUMN_BITS)
        return compute_centers(pack_cells(row - _GRID_OFFSET, column - _GRID_OFFSET), self.size_m)

    def get_place_name(self, area: int) -> str:
        return find_nearest_name(self, area)

    def find_area(self, name: str) -> int:
        if not (match := _SQUARE_NAME.fullmatch(name)):
            return NO_AREA
        lat = float(match[1]) * (1 if match[2] == "N" else -1)
        lon = float(match[3]) * (1 if match[4] == "E" else -1)
        area = int(self.locate_boxes(*np.array([[lat], [lon], [0], [0]]))[0])
        return area if self.get_name(area) == name else NO_AREA

    def find_nearby_areas(self, area: int, radius_m: float) -> Ints:
        lat, lon = self.get_center(area)
        reach_m = radius_m + self.size_m
        steps = np.arange(-reach_m, reach_m, self.size_m / 2) / METERS_PER_DEGREE
        north, east = (offsets.ravel() for offsets in np.meshgrid(steps, steps))
        lats = np.clip(lat + north, -90, 90)
        lons = (lon + east / np.cos(np.radians(lats)) + 180) % 360 - 180
        return np.unique(self.locate_boxes(lats, lons, np.zeros(1), np.zeros(1)))

    def get_fixed_areas(self) -> range:
        return range(0)


def find_nearest_name(layout: Layout, area: int) -> str:
    """Return the name of the place nearest to `area`, or the area's own if none is near."""
    place = load_gazetteer().find_nearest(*layout.get_center(area))
    return place.name if place else layout.get_name(area)
