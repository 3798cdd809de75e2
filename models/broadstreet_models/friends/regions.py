"""Known homes as Cartesian points, and the regions that they cluster into."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from broadstreet_models.arrays import Bools, Floats, Ints
from broadstreet_models.friends.graph import Int32s
from broadstreet_models.friends.home_areas import EARTH_RADIUS_KM

_PLACE_SPACING_KM = 10 * EARTH_RADIUS_KM
_REGION_RADIUS = 0.7  # this and the next are fractions of `local_distance_km`
_VOXEL_SIZE = 0.2


class HomeMap(NamedTuple):
    """Each user's home and region, where known."""

    points: Floats  # x, y and z in km for each user; NaN if unknown
    regions: Int32s  # for each user; -1 if unknown
    centers: Floats  # of each region
    local_distance_km: float  # the longest straight-line distance that is local

    @classmethod
    def from_points(cls, points: Floats, local_km: float) -> Self:
        """Cluster `points` into regions. `local_km` is measured along the Earth's surface.

        `points` come from `home_areas.convert_to_cartesian` or `encode_places`.
        """
        angle = min(local_km / EARTH_RADIUS_KM, math.pi)
        local_distance_km = 2 * EARTH_RADIUS_KM * math.sin(angle / 2)
        located = ~np.isnan(points[:, 0])
        regions = np.full(len(points), -1, np.int32)
        regions[located] = _cluster_points(points[located], local_distance_km)
        return cls(
            points,
            regions,
            _compute_centroids(points[located], regions[located]),
            local_distance_km,
        )

    @property
    def is_located(self) -> Bools:
        return self.regions >= 0

    def hide_users(self, users: Bools) -> Self:
        """Return the same regions, with the homes where `users` is true made unknown."""
        points = np.where(users[:, None], np.nan, self.points)
        return self._replace(points=points, regions=np.where(users, -1, self.regions))

    def is_near(self, points: Floats, others: Floats) -> Bools:
        """Return whether each of `points` is local to the corresponding one of `others`."""
        differences = points - others
        return np.asarray(
            np.einsum("ij,ij->i", differences, differences) <= self.local_distance_km**2
        )


def encode_places(places: Ints) -> Floats:
    """Return a point for each named place's index in `places`, local only to itself."""
    return np.outer(places, (_PLACE_SPACING_KM, 0, 0))


def decode_places(points: Floats) -> Ints:
    """Return the index of the named place that each of `points` encodes."""
    return np.rint(points[:, 0] / _PLACE_SPACING_KM).astype(np.int64)


def _cluster_points(points: Floats, local_distance_km: float) -> Int32s:
    """Return a region for each of `points`, by greedy clustering from the densest voxel down."""
    if not len(points):
        return np.empty(0, np.int32)
    voxels = np.floor(points / (_VOXEL_SIZE * local_distance_km))
    order = np.lexsort(voxels.T)
    voxel_by_point = np.empty(len(points), np.int32)
    voxel_by_point[order] = (
        np.cumsum(np.diff(voxels[order], axis=0, prepend=np.inf).any(axis=1)) - 1
    )
    centroids = _compute_centroids(points, voxel_by_point)
    tree, radius_km = KDTree(centroids), _REGION_RADIUS * local_distance_km
    regions, count = np.full(len(centroids), -1, np.int32), 0
    for voxel in np.argsort(-np.bincount(voxel_by_point), kind="stable").tolist():
        if regions[voxel] < 0:
            neighbors = np.array(tree.query_ball_point(centroids[voxel], radius_km))
            regions[neighbors[regions[neighbors] < 0]] = count
            count += 1
    return regions[voxel_by_point]


def _compute_centroids(points: Floats, groups: Int32s) -> Floats:
    """Return the mean of `points` for each label in `groups`."""
    sums = np.stack([np.bincount(groups, axis) for axis in points.T], axis=1)
    return np.asarray(sums / np.bincount(groups)[:, None])
