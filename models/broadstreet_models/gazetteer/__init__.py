"""Offline place names.

`places.npz` holds GeoNames' `cities500` (https://www.geonames.org, CC BY 4.0), reduced to each
place's name, rounded position and rounded population, and sorted by latitude.
"""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from broadstreet_models.grid import METERS_PER_DEGREE

DATA_PATH = Path(__file__).with_name("places.npz")
UNITS_PER_DEGREE = 10_000
MAX_DISTANCE_M = 50_000


class Place(NamedTuple):
    name: str
    lat: float
    lon: float


class Gazetteer:
    def __init__(self) -> None:
        with np.load(DATA_PATH) as data:
            self._lat = np.cumsum(data["lat_steps"]) / UNITS_PER_DEGREE
            self._lon = data["lon"] / UNITS_PER_DEGREE
            self._log_population, self._names = data["log_population"], data["names"]
        self._name_offsets = np.append(0, np.flatnonzero(self._names == ord("\n")) + 1)

    def find_nearest(self, lat: float, lon: float) -> Place | None:
        """Return the place nearest to `lat`, `lon`, or None if none is within MAX_DISTANCE_M.

        >>> load_gazetteer().find_nearest(40.716, -73.957).name
        'Williamsburg'
        """
        max_degrees = MAX_DISTANCE_M / METERS_PER_DEGREE
        start, end = np.searchsorted(self._lat, [lat - max_degrees, lat + max_degrees]).tolist()
        east = ((self._lon[start:end] - lon + 180) % 360 - 180) * math.cos(math.radians(lat))
        squares = (self._lat[start:end] - lat) ** 2 + east**2
        if squares.min(initial=np.inf) > max_degrees**2:
            return None
        return self._get_place(start + int(squares.argmin()))

    def find_in_box(
        self, west: float, south: float, east: float, north: float, max_count: int
    ) -> list[Place]:
        """Return the `max_count` most populous places in a box, which may cross 180 degrees."""
        width = east - west if east >= west else east - west + 360
        in_band = (self._lat >= south) & (self._lat <= north)
        indices = np.flatnonzero(in_band & ((self._lon - west) % 360 <= width))
        order = np.argsort(~self._log_population[indices], kind="stable")
        return [self._get_place(index) for index in indices[order[:max_count]].tolist()]

    def _get_place(self, index: int) -> Place:
        start, end = self._name_offsets[index : index + 2]
        name = self._names[start : end - 1].tobytes().decode()
        return Place(name, float(self._lat[index]), float(self._lon[index]))


@cache
def load_gazetteer() -> Gazetteer:
    return Gazetteer()
