"""The scan's candidate circles: concentric sets of areas around each area."""

from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from broadstreet_models.arrays import Floats, Ints

EARTH_RADIUS_M = 6_371_000


class Circles(NamedTuple):
    members: Ints  # area indices, grouped by center and sorted by distance from it
    bounds: Ints  # circle (center, r) is members[bounds[center, 0] : bounds[center, r + 1]]

    def get_members(self, center: int, radius_index: int) -> Ints:
        return self.members[self.bounds[center, 0] : self.bounds[center, radius_index + 1]]

    def sum_values(self, values: Floats) -> Floats:
        """Sum the areas' `values` by center and radius. Equal circles get exactly equal sums."""
        center_count, radius_count = len(self.bounds), self.bounds.shape[1] - 1
        ring_bounds = np.append(self.bounds[:, :-1], len(self.members))
        rings = csr_array(
            (np.ones(len(self.members)), self.members, ring_bounds),
            (center_count * radius_count, center_count),
        )
        sums: Floats = (rings @ values).reshape(center_count, radius_count, *values.shape[1:])
        for radius_index in range(1, radius_count):  # faster than cumsum on a middle axis
            sums[:, radius_index] += sums[:, radius_index - 1]
        return sums


def to_cartesian_m(lat: Floats, lon: Floats) -> Floats:
    """Convert degrees to 3-D points, whose short distances are those on the ground."""
    lat, lon = np.radians(lat), np.radians(lon)
    unit = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)
    return np.asarray(unit * EARTH_RADIUS_M)


def build_circles(lat: Floats, lon: Floats, radii_m: Floats) -> Circles:
    """Build a circle of each of the ascending `radii_m` around each point (`lat`, `lon`)."""
    points = to_cartesian_m(lat, lon)
    neighbors = KDTree(points).query_ball_point(points, radii_m[-1], return_sorted=True)
    members = np.fromiter(chain.from_iterable(neighbors), np.int64)
    centers = np.repeat(np.arange(len(points)), list(map(len, neighbors)))
    distances_m = np.linalg.norm(points[members] - points[centers], axis=1)
    rings = centers * len(radii_m) + np.searchsorted(radii_m[:-1], distances_m)
    order = np.argsort(rings, kind="stable")
    first_rings = np.arange(len(points))[:, None] * len(radii_m)
    bounds = np.searchsorted(rings[order], first_rings + np.arange(len(radii_m) + 1))
    return Circles(members[order], bounds)
