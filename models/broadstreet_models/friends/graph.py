"""The graph of mutual friendships between users indexed from 0, and parallel passes over it."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from broadstreet_models.arrays import Ints
from broadstreet_models.jit import kernel

Int32s = NDArray[np.int32]
Float32s = NDArray[np.float32]
ProgressCallback = Callable[[float], None]
"""Called with each further fraction of some work that is done. The fractions sum to 1."""

_EDGES_PER_TASK = 50_000


def ignore_progress(_share: float) -> None:
    """Discard a progress report."""


class FriendGraph(NamedTuple):
    """Two directed edges for each friendship, as CSR arrays sorted by owner and friend.

    >>> graph = FriendGraph.from_pairs(3, np.array([2, 0, 1]), np.array([0, 1, 0]))
    >>> graph.owners, graph.friends
    (array([0, 0, 1, 2], dtype=int32), array([1, 2, 0, 0], dtype=int32))
    """

    offsets: Ints  # user u owns the edges offsets[u] to offsets[u + 1]
    owners: Int32s
    friends: Int32s
    reverse_edges: Int32s  # the same friendship's other edge

    @classmethod
    def from_pairs(cls, user_count: int, first: Ints, second: Ints) -> Self:
        """Build a graph from the pairs in `first` and `second`, in any order or direction.

        Duplicates and self-loops are ignored.
        """
        pairs = (np.minimum(first, second) << 32 | np.maximum(first, second))[first != second]
        pairs.sort()
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        lower, higher = pairs >> 32, pairs & 0xFFFFFFFF
        degrees = np.bincount(lower, minlength=user_count) + np.bincount(
            higher, minlength=user_count
        )
        offsets = np.concatenate(([0], np.cumsum(degrees)))
        friends, mirrors = np.empty((2, 2 * len(pairs)), np.int32)
        _fill_edges(lower, higher, offsets.copy(), friends, mirrors)
        return cls(
            offsets, np.repeat(np.arange(user_count, dtype=np.int32), degrees), friends, mirrors
        )

    @property
    def user_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def degrees(self) -> Ints:
        return np.diff(self.offsets)

    def run_in_parallel(
        self, task: Callable[[int, int], None], on_progress: ProgressCallback = ignore_progress
    ) -> None:
        """Call `task(start, stop)` for ranges of users, on all cores."""
        edge_bounds = np.arange(_EDGES_PER_TASK, len(self.friends), _EDGES_PER_TASK)
        user_bounds = np.searchsorted(self.offsets, edge_bounds).tolist()
        ranges = list(pairwise(sorted({0, *user_bounds, self.user_count})))
        pool = ThreadPoolExecutor(os.process_cpu_count())
        try:
            for _ in pool.map(lambda user_range: task(*user_range), ranges):
                on_progress(1 / len(ranges))
        finally:
            pool.shutdown(cancel_futures=True)


@kernel
def _fill_edges(
    lower: Ints, higher: Ints, next_edges: Ints, friends: Int32s, mirrors: Int32s
) -> None:
    """Fill `friends` and the reverse edges. `next_edges` starts as each user's offset."""
    for pair in range(len(lower)):
        user, other = lower[pair], higher[pair]
        edge, reverse_edge = next_edges[user], next_edges[other]
        friends[edge], friends[reverse_edge] = other, user
        mirrors[edge], mirrors[reverse_edge] = reverse_edge, edge
        next_edges[user], next_edges[other] = edge + 1, reverse_edge + 1
