"""Bins the census for publication, so that no subtraction isolates fewer than five users.

Every bin is a union of census groups, so any difference of person-day counts is 0 or at lower_bound
MIN_PEOPLE. `CensusBinner` gives differences of case counts the same property.
"""

from typing import NamedTuple

import numpy as np

from broadstreet_models.analysis.confidence_intervals import Estimate, estimate_proportion
from broadstreet_models.areas.counts import MIN_PEOPLE
from broadstreet_models.arrays import Floats, Ints, Records

MIN_PERSON_DAYS = 50


class Bin(NamedTuple):
    """The person-days with a value from `lower_bound` up to that of the next bin, if any."""

    lower_bound: float
    mean: float
    person_days: int
    fell_sick: int
    share: Estimate


class _Cut(NamedTuple):
    """A boundary between bins: the census rows with `bin_index < stop` lie below it."""

    bin_index: Ints
    stop: int
    outcome_counts: Ints  # of cases and of non-cases below the boundary


class CensusBinner:
    """Bins one census in several ways. Earlier calls constrain later ones."""

    def __init__(self, census: Records) -> None:
        self._cases = census["fell_sick"].astype(np.float64)
        self._sizes = census["people"].astype(np.float64)
        self._published_cuts: list[_Cut] = []

    def group_by_count(self, mean_counts: Floats, growth: float) -> list[Bin]:
        """Bin by each row's nearest whole count, in bins that widen by the factor `growth`."""
        bins = self.group_by_value(mean_counts, np.subtract(compute_count_edges(growth), 0.5))
        return [each._replace(lower_bound=round(each.lower_bound + 0.5)) for each in bins]

    def group_by_value(self, values: Floats, edges: Ints | Floats) -> list[Bin]:
        """Bin the census by each row's entry in `values`, merging adjacent bins where needed.

        `edges` are the candidate lower bounds, ascending. Each returned bin has MIN_PERSON_DAYS,
        MIN_PEOPLE cases and MIN_PEOPLE non-cases. Returns [] if the whole census does not.
        """
        bin_index = np.searchsorted(edges, values, side="right") - 1
        columns = self._cases, self._sizes - self._cases
        counts = np.column_stack([np.bincount(bin_index, c, len(edges)) for c in columns])
        total, below = counts.sum(axis=0), np.cumsum(counts, axis=0) - counts
        if not _is_publishable(total):
            return []
        starts = [0]
        for start in np.flatnonzero(counts.any(axis=1)).tolist():
            cut = _Cut(bin_index, start, below[start])
            parts = below[start] - below[starts[-1]], total - below[start]
            if all(map(_is_publishable, parts)) and not self._is_too_close(cut):
                starts.append(start)
        self._published_cuts += (_Cut(bin_index, start, below[start]) for start in starts[1:])

        cases, sizes = (np.add.reduceat(c, starts) for c in (counts[:, 0], counts.sum(axis=1)))
        means = np.add.reduceat(np.bincount(bin_index, values * self._sizes, len(edges)), starts)
        rows = zip(edges[starts].tolist(), (means / sizes).tolist(), sizes, cases, strict=True)
        return [
            Bin(lower_bound, mean, int(size), int(sick), estimate_proportion(int(sick), int(size)))
            for lower_bound, mean, size, sick in rows
        ]

    def _is_too_close(self, cut: _Cut) -> bool:
        """Whether `cut` and a published cut are nested, and differ by under MIN_PEOPLE outcomes."""
        for other in self._published_cuts:
            difference = np.abs(cut.outcome_counts - other.outcome_counts)
            if ((difference > 0) & (difference < MIN_PEOPLE)).any():
                below, other_below = cut.bin_index < cut.stop, other.bin_index < other.stop
                if (below <= other_below).all() or (below >= other_below).all():
                    return True
        return False


def _is_publishable(outcome_counts: Floats) -> bool:
    return bool(outcome_counts.min() >= MIN_PEOPLE and outcome_counts.sum() >= MIN_PERSON_DAYS)


def compute_count_edges(growth: float) -> Ints:
    """Return 0, 1, 2 and so on, in steps that widen by the factor `growth`.

    >>> compute_count_edges(1.3)[:10].tolist()
    [0, 1, 2, 3, 4, 6, 8, 10, 13, 17]
    """
    powers = growth ** np.arange(np.log(1e6) / np.log(growth))
    return np.union1d([0], powers.astype(np.int64))
