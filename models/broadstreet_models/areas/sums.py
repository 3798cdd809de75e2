"""Unsuppressed sums of a day's facts.

Parts of a day that share no author bucket share no author, so their sums add up. A day of any size
is thus counted one part at a time.
"""

from collections.abc import Iterable
from functools import reduce
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from broadstreet_models.areas.row_encoding import (
    AREA_BITS,
    AREA_SHIFT,
    BUCKET_COUNT,
    BUCKET_SHIFT,
    get_areas,
    get_buckets,
)
from broadstreet_models.arrays import Bytes, Ints, mark_run_starts
from broadstreet_models.jit import kernel

_HOUR_AND_AREA_BITS = BUCKET_SHIFT - AREA_SHIFT
_KEY_SHIFT = 64 - _HOUR_AND_AREA_BITS


class GroupSums(NamedTuple):
    """Columns with a row for each group of facts."""

    key: Ints  # sorted
    posts: Ints
    authors: Ints
    sick: Ints
    sick_authors: Ints
    sick_squared: Ints  # the sum of the squares of each author's number of sick posts
    checksums: Bytes  # posts, then sick posts, in each author bucket, modulo 256; none for hours


class DaySums(NamedTuple):
    areas: GroupSums  # the key 0 has the posts with no area
    hours: GroupSums  # a key is an hour and an area, as in a fact
    sick_facts: Ints
    sick_authors: Ints  # the author and syndrome of each of `sick_facts`


def sum_day(parts: Iterable[tuple[Ints, Ints]]) -> DaySums:
    """Sum one or more `parts`: the facts of distinct posts, and the authors of the sick facts."""
    return reduce(_add_days, starmap(_sum_part, parts))


def _sum_part(facts: Ints, sick_authors: Ints) -> DaySums:
    return DaySums(
        _sum_groups(facts, AREA_BITS, BUCKET_COUNT),
        _sum_groups(facts.compress(get_areas(facts) != 0), _HOUR_AND_AREA_BITS, 0),
        facts.compress((facts & 1).astype(np.bool_)),
        sick_authors,
    )


def _sum_groups(facts: Ints, key_bits: int, checksum_count: int) -> GroupSums:
    """Group `facts` by the `key_bits` bits above their mark."""
    rows = ((facts >> AREA_SHIFT) & ((1 << key_bits) - 1)) << _KEY_SHIFT
    rows |= (get_buckets(facts) << AREA_SHIFT) | (facts & ((1 << AREA_SHIFT) - 1))
    rows.view(np.uint64).sort()
    keys = (rows.view(np.uint64) >> np.uint64(_KEY_SHIFT)).view(np.int64)
    starts = np.flatnonzero(mark_run_starts(keys))
    authors, sick, sick_authors, sick_squared = np.zeros((4, len(starts)), np.int64)
    checksums = np.zeros((len(starts), 2, checksum_count), np.uint8)
    posts = np.diff(starts, append=len(rows))
    sums = GroupSums(keys[starts], posts, authors, sick, sick_authors, sick_squared, checksums)
    _count_authors(rows, sums)
    return sums


@kernel
def _count_authors(rows: Ints, sums: GroupSums) -> None:
    """Fill the columns of `sums` after `posts`. `rows` are sorted by key, bucket, mark and sick."""
    stop = run_length = 0
    for group, post_count in enumerate(sums.posts):
        start, stop = stop, stop + post_count
        for index in range(start, stop):
            row = rows[index]
            changed_bits = row ^ rows[index - 1] if index else -1
            sums.authors[group] += changed_bits >> 1 != 0
            if row & 1:
                run_length = 1 if changed_bits else run_length + 1
                sums.sick[group] += 1
                sums.sick_authors[group] += run_length == 1
                sums.sick_squared[group] += 2 * run_length - 1
            if sums.checksums.size:
                bucket = row >> AREA_SHIFT & BUCKET_COUNT - 1
                sums.checksums[group, 0, bucket] += 1
                sums.checksums[group, 1, bucket] += row & 1


def _add_days(first: DaySums, second: DaySums) -> DaySums:
    return DaySums(
        _add_groups(first.areas, second.areas),
        _add_groups(first.hours, second.hours),
        np.concatenate([first.sick_facts, second.sick_facts]),
        np.concatenate([first.sick_authors, second.sick_authors]),
    )


def _add_groups(first: GroupSums, second: GroupSums) -> GroupSums:
    keys = np.sort(np.concatenate([first.key, second.key]))
    keys = keys[mark_run_starts(keys)]
    first_rows, second_rows = keys.searchsorted(first.key), keys.searchsorted(second.key)

    def add_columns(first_column: NDArray[Any], second_column: NDArray[Any]) -> NDArray[Any]:
        total = np.zeros((len(keys), *first_column.shape[1:]), first_column.dtype)
        total[first_rows] = first_column
        total[second_rows] += second_column
        return total

    pairs: Iterable[Any] = zip(first[1:], second[1:], strict=True)
    return GroupSums(keys, *starmap(add_columns, pairs))
