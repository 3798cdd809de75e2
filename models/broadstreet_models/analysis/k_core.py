"""The k-core profile of a friendship graph. In the k-core, every user has k friends within it."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from broadstreet_models.areas.counts import MIN_PEOPLE
from broadstreet_models.arrays import Ints
from broadstreet_models.jit import kernel


class Shell(NamedTuple):
    """The users whose core number is from `min_core` up to the next shell's."""

    min_core: int
    size: int
    core_size: int  # of this shell and all higher ones
    mean_friend_count: float


def compute_core_numbers(first: Ints, second: Ints) -> Ints:
    """Return each user's core number. `first` and `second` list each friendship once.

    >>> compute_core_numbers(np.array([0, 1, 2, 2]), np.array([1, 2, 0, 3])).tolist()
    [2, 2, 2, 1]
    """
    ends = np.concatenate([first, second]), np.concatenate([second, first])
    graph = coo_array((np.ones(len(ends[0]), np.int8), ends)).tocsr()
    degree: Ints = np.diff(graph.indptr).astype(np.int64)
    queue = np.argsort(degree, kind="stable")
    bucket_starts = np.searchsorted(degree[queue], np.arange(degree.max() + 1))
    _decompose_cores(graph.indptr, graph.indices, degree, queue, np.argsort(queue), bucket_starts)
    return degree


def compute_core_profile(first: Ints, second: Ints) -> list[Shell]:
    """Return the shells by rising core number. One with under five users joins its neighbour."""
    if not len(first):
        return []
    cores, friends = (
        compute_core_numbers(first, second),
        np.bincount(np.concatenate([first, second])),
    )
    core_numbers, shell_index, sizes = np.unique(
        cores[friends > 0], return_inverse=True, return_counts=True
    )
    if not (starts := _merge_small_shells(sizes)):
        return []
    shell_sizes = np.add.reduceat(sizes, starts)
    mean_friend_count = (
        np.add.reduceat(np.bincount(shell_index, friends[friends > 0]), starts) / shell_sizes
    )
    columns = (
        core_numbers[starts],
        shell_sizes,
        np.cumsum(shell_sizes[::-1])[::-1],
        mean_friend_count,
    )
    return list(map(Shell, *(column.tolist() for column in columns), strict=True))


def _merge_small_shells(sizes: Ints) -> list[int]:
    """Return the first index of each run of `sizes` that sums to MIN_PEOPLE or more.

    Entries left over at the end belong to the last run.

    >>> _merge_small_shells(np.array([9, 2, 3, 7, 1]))
    [0, 1, 3]
    """
    starts, start, total = [], 0, 0
    for index, size in enumerate(sizes.tolist()):
        total += size
        if total >= MIN_PEOPLE:
            starts.append(start)
            start, total = index + 1, 0
    return starts


@kernel
def _decompose_cores(
    starts: Ints, friends: Ints, degree: Ints, queue: Ints, positions: Ints, bucket_starts: Ints
) -> None:
    """Reduce `degree` to core numbers in linear time (Batagelj and Zaversnik, 2003).

    `queue` stays sorted by `degree`, and degree d starts in it at `bucket_starts[d]`.
    """
    for index in range(len(queue)):
        user = queue[index]
        for link in range(starts[user], starts[user + 1]):
            friend = friends[link]
            if degree[friend] > degree[user]:
                head = bucket_starts[degree[friend]]
                other = queue[head]
                queue[head], queue[positions[friend]] = friend, other
                positions[other], positions[friend] = positions[friend], head
                bucket_starts[degree[friend]] += 1
                degree[friend] -= 1
