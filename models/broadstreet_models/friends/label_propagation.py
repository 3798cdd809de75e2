"""Label propagation (Zhu and Ghahramani, 2002) of known home regions along friendships.

Each user keeps only their top few regions, so time and memory do not grow with the region count.
"""

from typing import NamedTuple, Self

import numpy as np

from broadstreet_models.arrays import Floats, Ints
from broadstreet_models.friends.graph import Float32s, FriendGraph, Int32s
from broadstreet_models.friends.regions import HomeMap
from broadstreet_models.jit import kernel

TOP_REGION_COUNT = 4
_ITERATION_COUNT = 16
_UNKNOWN_WEIGHT = 0.5  # added to each total, so that weak evidence gives small shares
_SHARPENING_EXPONENT = 1.25  # applied to shares in each iteration, to favor the largest
_POPULATION_EXPONENT = 0.1  # a region's votes are divided by its population to this power
_DISTANCE_TOLERANCE = 0.2  # nearness falls from 1 to 0 over ± this fraction of the local distance


class RegionScores(NamedTuple):
    """Each user's TOP_REGION_COUNT likeliest regions, in order. Their shares sum to at most 1."""

    regions: Int32s
    shares: Float32s  # 0 where an element of the row is unused

    @classmethod
    def allocate(cls, users: int) -> Self:
        """Return rows of zeros for a count of `users`."""
        return cls(
            np.zeros((users, TOP_REGION_COUNT), np.int32),
            np.zeros((users, TOP_REGION_COUNT), np.float32),
        )

    def get_shares(self, users: Ints, regions: Int32s) -> Floats:
        """Return the share that each of `users` has in the corresponding one of `regions`."""
        same = self.regions[users] == regions[:, None]
        return np.asarray((self.shares[users] * same).sum(axis=1, dtype=np.float64))


def propagate_regions(
    graph: FriendGraph, weights: Float32s, home_map: HomeMap, user_weights: Floats
) -> RegionScores:
    """Propagate the regions of `home_map` over `graph`.

    Edge `weights` and `user_weights` scale the votes.
    """
    located = home_map.is_located
    sizes = np.sqrt(graph.degrees[located])
    population = 1 + np.bincount(home_map.regions[located], sizes, len(home_map.centers))
    region_weights = np.asarray(population**-_POPULATION_EXPONENT, np.float64)
    adjacency = (
        graph.offsets,
        graph.friends,
        weights * user_weights.astype(np.float32)[graph.friends],
    )
    old, new = RegionScores.allocate(graph.user_count), RegionScores.allocate(graph.user_count)
    for region_scores in old, new:
        region_scores.regions[located, 0], region_scores.shares[located, 0] = (
            home_map.regions[located],
            1,
        )

    def update_users(start: int, stop: int) -> None:
        _propagate_once(*adjacency, start, stop, home_map.regions, region_weights, *old, *new)

    for _ in range(_ITERATION_COUNT):
        graph.run_in_parallel(update_users)
        old, new = new, old
    return old


def compute_agreement(
    region_scores: RegionScores, home_map: HomeMap, users: Int32s, others: Int32s
) -> Floats:
    """Return, for each pair of `users` and `others`, the joint share of being local."""
    points, homes, centers, local_distance_km = home_map
    return _compute_agreement(
        users, others, *region_scores, points, homes, centers, local_distance_km
    )


@kernel
def select_top_regions(
    votes: Floats, voted_regions: Int32s, count: int, regions: Int32s, shares: Float32s
) -> None:
    """Write the largest of `votes[voted_regions[:count]]` to one user's row, and zero them."""
    for rank in range(TOP_REGION_COUNT):
        regions[rank], shares[rank] = 0, 0
    for index in range(count):
        region, rank = voted_regions[index], TOP_REGION_COUNT
        vote, votes[region] = votes[region], 0
        while rank > 0 and vote > shares[rank - 1]:
            rank -= 1
            if rank + 1 < TOP_REGION_COUNT:
                regions[rank + 1], shares[rank + 1] = regions[rank], shares[rank]
            regions[rank], shares[rank] = region, vote


@kernel
def _propagate_once(
    offsets: Ints,
    friends: Int32s,
    weights: Float32s,
    start: int,
    stop: int,
    homes: Int32s,
    region_weights: Floats,
    old_regions: Int32s,
    old_shares: Float32s,
    regions: Int32s,
    shares: Float32s,
) -> None:
    """Compute `regions` and `shares` from the old ones, for the users in `[start, stop)`."""
    votes, voted_regions = (
        np.zeros(len(region_weights)),
        np.empty(len(region_weights) + 1, np.int32),
    )
    for user in range(start, stop):
        if homes[user] >= 0:
            continue
        count, total_weight = 0, _UNKNOWN_WEIGHT
        for edge in range(offsets[user], offsets[user + 1]):
            friend, weight = friends[edge], float(weights[edge])
            total_weight += weight
            for rank in range(TOP_REGION_COUNT):
                region, vote = old_regions[friend, rank], weight * old_shares[friend, rank]
                voted_regions[count] = region
                count += (votes[region] == 0) & (vote > 0)
                votes[region] += vote
        for index in range(count):
            votes[voted_regions[index]] *= region_weights[voted_regions[index]]
        select_top_regions(votes, voted_regions, count, regions[user], shares[user])
        _normalize_votes(regions[user], shares[user], region_weights, total_weight)


@kernel
def _normalize_votes(
    regions: Int32s, shares: Float32s, region_weights: Floats, total_weight: float
) -> None:
    """Convert one row of votes to sharpened shares that sum to their part of `total_weight`."""
    best, kept, total = float(shares[0]), 0.0, 0.0
    if best > 0:
        for rank in range(TOP_REGION_COUNT):
            kept += shares[rank] / region_weights[regions[rank]]
            shares[rank] = (shares[rank] / best) ** _SHARPENING_EXPONENT
            total += shares[rank]
        for rank in range(TOP_REGION_COUNT):
            shares[rank] *= kept / total_weight / total


@kernel
def _compute_agreement(
    users: Int32s,
    others: Int32s,
    regions: Int32s,
    shares: Float32s,
    points: Floats,
    homes: Int32s,
    centers: Floats,
    local_distance_km: float,
) -> Floats:
    agreements = np.zeros(len(users))
    for pair in range(len(users)):
        user, other = users[pair], others[pair]
        for i in range(TOP_REGION_COUNT if homes[user] < 0 else 1):
            point = centers[regions[user, i]] if homes[user] < 0 else points[user]
            for j in range(TOP_REGION_COUNT if homes[other] < 0 else 1):
                other_point = centers[regions[other, j]] if homes[other] < 0 else points[other]
                x, y, z = (
                    point[0] - other_point[0],
                    point[1] - other_point[1],
                    point[2] - other_point[2],
                )
                nearness = 0.5 + (1 - np.sqrt(x * x + y * y + z * z) / local_distance_km) / (
                    2 * _DISTANCE_TOLERANCE
                )
                agreements[pair] += (
                    shares[user, i] * shares[other, j] * min(1.0, max(0.0, nearness))
                )
    return agreements
