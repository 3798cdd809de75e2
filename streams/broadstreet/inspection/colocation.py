"""Counting co-located visits without listing the pairs."""

from typing import NamedTuple

import numpy as np

from broadstreet_models.arrays import Bools, Ints

_TIME_BITS = 33  # so that no slack reaches from one group's times into the next's


def compute_time_keys(group: Ints, time: Ints) -> Ints:
    """Return keys that differ as `time` does within a `group`, and by centuries between them."""
    return (compute_ranks(group) << _TIME_BITS) + time


def compute_ranks(values: Ints) -> Ints:
    """Return the dense rank of each of `values`."""
    return np.unique(values, return_inverse=True)[1].astype(np.int64, copy=False)


class _SortedKeys(NamedTuple):
    order: Ints
    keys: Ints

    def count_within(self, slack_s: int, mask: Bools | None) -> Ints:
        others = self.keys if mask is None else self.keys[mask[self.order]]
        counts = np.empty(len(self.keys), np.int64)
        ends = np.searchsorted(others, self.keys + slack_s, "right")
        counts[self.order] = ends - np.searchsorted(others, self.keys - slack_s)
        return counts


class ColocationIndex:
    """An index of visits by `location`, which is a cell or an exact point."""

    def __init__(self, location: Ints, user: Ints, time: Ints) -> None:
        location_and_user = compute_ranks(location) << 32 | compute_ranks(user)
        self._by_location, self._by_location_and_user = (
            _sort_keys(compute_time_keys(group, time)) for group in (location, location_and_user)
        )

    def count_colocated(self, slack_s: int, mask: Bools | None = None) -> Ints:
        """Count, for each visit, other users' visits in `mask` to its location within `slack_s`.

        >>> users, times = np.array([1, 1, 2, 3]), np.array([0, 5, 10, 99])
        >>> ColocationIndex(np.zeros(4, int), users, times).count_colocated(9)
        array([0, 1, 1, 0])
        """
        all_counts = self._by_location.count_within(slack_s, mask)
        return all_counts - self._by_location_and_user.count_within(slack_s, mask)


def _sort_keys(keys: Ints) -> _SortedKeys:
    order = np.argsort(keys)
    return _SortedKeys(order, keys[order])
