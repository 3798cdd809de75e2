"""Offline outlines of seas and lakes.

`shorelines.npz` holds the high-resolution polygons of GSHHG (Wessel and Smith, "A global,
self-consistent, hierarchical, high-resolution shoreline database", 1996), with rounded positions.
See `shorelines.LICENSE`.
"""

from functools import cache
from pathlib import Path

import numpy as np
import shapely

DATA_PATH = Path(__file__).with_name("shorelines.npz")
UNITS_PER_DEGREE = 1000

_RESOLUTION = 1500  # details under this fraction of the box are omitted


class Shorelines:
    """Rings that are nested in turn: land, a lake in it, an island in that lake."""

    def __init__(self) -> None:
        with np.load(DATA_PATH) as data:
            self._points = np.cumsum(data["steps"], axis=1, dtype=np.int32).T
            self._offsets = np.append(0, np.cumsum(data["point_counts"]))
        self._lows = np.minimum.reduceat(self._points, self._offsets[:-1])
        self._highs = np.maximum.reduceat(self._points, self._offsets[:-1])

    def find_rings(
        self, west: float, south: float, east: float, north: float
    ) -> list[list[list[float]]]:
        """Return rings of [longitude, latitude] such that water is inside an odd number of them.

        The first is the box itself, clipped to the range of longitudes and latitudes.
        """
        limits = np.array([180, 90])
        low, high = np.clip([[west, south], [east, north]], -limits, limits) * UNITS_PER_DEGREE
        if (high - low).min() < 1:
            return []
        tolerance = (high - low).max() / _RESOLUTION
        is_visible = (self._highs - self._lows).max(axis=1) > 2 * tolerance
        is_visible &= ((self._highs > low) & (self._lows < high)).all(axis=1)
        rings = [shapely.get_coordinates(shapely.box(*low, *high))]
        for index in np.flatnonzero(is_visible):
            points = self._points[self._offsets[index] : self._offsets[index + 1]]
            # Moving the outer points to the box's edge changes the fill only near that edge.
            points = np.clip(points, low, high)
            is_distinct = np.diff(points // tolerance, axis=0, prepend=np.nan).any(axis=1)
            if is_distinct.sum() > 3:
                line = shapely.linestrings(points[is_distinct])
                line = shapely.simplify(line, tolerance / 2, preserve_topology=False)
                rings.append(shapely.get_coordinates(line))
        return [(ring / UNITS_PER_DEGREE).round(5).tolist() for ring in rings if len(ring) > 3]


@cache
def load_shorelines() -> Shorelines:
    return Shorelines()
