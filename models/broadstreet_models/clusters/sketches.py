"""Counting people in aggregate-only mode, where nothing stored tells one author from another.

There, a case is a sick author of one area and day, so one person can be several cases. A *sketch*
has a bit for each of the 64 groups into which all authors are hashed. The union of sketches bounds
the number of distinct people from below, and estimates it by linear counting.
"""

from collections.abc import Sequence

import numpy as np

from broadstreet_models.areas.row_encoding import GROUP_BITS, Digests
from broadstreet_models.arrays import Floats, Ints, Records, search_sorted
from broadstreet_models.clusters.circles import Circles
from broadstreet_models.syndromes import Syndrome

SKETCH = np.dtype([("area", "<i8"), ("groups", "<u8", len(Syndrome))])
"""The groups of the sick authors of one area and day, by syndrome."""

_GROUP_COUNT = 1 << GROUP_BITS
_PEOPLE_BY_BIT_COUNT = np.append(
    -_GROUP_COUNT * np.log1p(-np.arange(_GROUP_COUNT) / _GROUP_COUNT), np.inf
)
_MIN_SAMPLE_CASES = 5


def align_sketches(days: Sequence[Records], areas: Ints) -> Digests:
    """Return the groups in `days` of SKETCH, indexed by `areas`, day and syndrome."""
    sketches = np.zeros((len(areas), len(days), len(Syndrome)), np.uint64)
    for column, day in enumerate(days):
        indices, found = search_sorted(day["area"], areas)
        sketches[found, column] = day["groups"][indices[found]]
    return sketches


def estimate_people(sketches: Digests) -> Floats:
    """Return the people in each of `sketches`: under five if under five bits are set.

    >>> estimate_people(np.array([0b1111, 0b11111, 2**64 - 1], np.uint64)).round(1).tolist()
    [4.1, 5.2, inf]
    """
    return np.asarray(_PEOPLE_BY_BIT_COUNT[np.bitwise_count(sketches)])


def estimate_cylinder_people(sketches: Digests, circles: Circles) -> Floats:
    """Return the people in each cylinder. `sketches` is indexed by area and day."""
    by_duration = np.bitwise_or.accumulate(sketches[:, ::-1], axis=1)
    starts, is_filled = circles.bounds[:, :-1], np.diff(circles.bounds) > 0
    rings = np.zeros((*starts.shape, sketches.shape[1]), np.uint64)
    rings[is_filled] = np.bitwise_or.reduceat(by_duration[circles.members], starts[is_filled])
    return estimate_people(np.bitwise_or.accumulate(rings, axis=1))


def estimate_cases_per_person(cases: Floats, people: Floats) -> float:
    """Return the median ratio, at least 1, of `cases` to `people`, which are by circle."""
    is_sampled = (cases >= _MIN_SAMPLE_CASES) & (people > 0) & np.isfinite(people)
    if not is_sampled.any():
        return 1.0
    return max(1.0, float(np.median(cases[is_sampled] / people[is_sampled])))
