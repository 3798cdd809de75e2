"""The census: each midnight's exposure counts and the next day's outcomes, in anonymous groups."""

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from broadstreet_models.areas.counts import MIN_PEOPLE
from broadstreet_models.arrays import Floats, Ints, Records
from broadstreet_models.jit import kernel

CENSUS = np.dtype(
    [
        ("day", "<i4"),  # days since 1970; the counts are those at the UTC midnight that ends it
        ("encounters", "<f4", 3),  # for each slack, narrowest first
        ("sick_friends", "<f4"),
        ("sick_friends_unmet", "<f4"),
        ("friends", "<f4"),  # in any state of health
        ("post_count", "<f4"),  # visits in the window
        ("report_ratio", "<f4"),  # earlier reports, over the number that earlier visits predict
        ("forecast", "<f4"),
        ("encounter_deviations", "<f4", 3),
        ("sick_friend_deviation", "<f4"),
        ("people", "<i4"),  # well at midnight, with a visit in the window
        ("fell_sick", "<i4"),  # those of them with a sick post in the next 24 hours
        ("posts_at_risk", "<i4"),  # their visits in those hours, up to and with a first sick post
    ]
)
"""A group of users on one day, with the means of their values. The last three fields are totals.

The two deviation fields are standard deviations within the group, which the curve fit needs. They
are rounded to a power of sqrt(2), because an exact one could determine each member's count.

Days that version 0.1.0 stored have 0 in `post_count`, `report_ratio`, `forecast` and
`posts_at_risk`.
"""

# The weight of each field's square root in the distance between two users. The counts that the
# risk curves use are kept most precisely.
_DISTANCE_WEIGHTS = {
    "encounters": (1.0, 0.3, 0.2),
    "sick_friends": (2.0,),
    "sick_friends_unmet": (0.5,),
    "friends": (0.1,),
    "post_count": (0.4,),
    "report_ratio": (1.0,),
    "forecast": (4.0,),
}
_MIN_DEVIATION = 0.15  # of a count; a lower one is stored as 0
_MIN_RANGE = 0.15  # of a weighted coordinate; a more uniform group is not split


def microaggregate(rows: Records) -> Records:
    """Merge each day's CENSUS `rows` into groups of at least MIN_PEOPLE similar users.

    The users of one row have equal counts. Returns one row for each group, sorted by day. A day
    with fewer than MIN_PEOPLE users is dropped. Ties are broken by the order of `rows`, so that
    order must not depend on `fell_sick`.

    >>> rows = np.zeros(12, CENSUS)
    >>> rows["people"], rows["friends"] = 1, [*[3] * 6, *[80] * 5, 2000]
    >>> microaggregate(rows)[["people", "friends"]].tolist()
    [(6, 3.0), (6, 400.0)]
    """
    rows = rows[np.argsort(rows["day"], kind="stable")]
    day_index = np.unique(rows["day"], return_inverse=True)[1]
    rows = rows[np.bincount(day_index, rows["people"])[day_index] >= MIN_PEOPLE]
    values = structured_to_unstructured(rows[list(_DISTANCE_WEIGHTS)], np.float64)
    coordinates = np.sqrt(values, order="C") * np.concatenate(list(_DISTANCE_WEIGHTS.values()))
    sizes = rows["people"].astype(np.int64)
    day_bounds = np.flatnonzero(np.diff(rows["day"], prepend=-1, append=-1))
    group_index = _partition_rows(coordinates, sizes, day_bounds)

    groups = np.zeros(group_index.max(initial=-1) + 1, CENSUS)
    groups["day"][group_index] = rows["day"]
    for name in ("people", "fell_sick", "posts_at_risk"):
        groups[name] = np.bincount(group_index, rows[name])
    means = (np.bincount(group_index, column * sizes) / groups["people"] for column in values.T)
    for name, weights in _DISTANCE_WEIGHTS.items():
        groups[name] = np.column_stack([next(means) for _ in weights]).reshape(groups[name].shape)
    deviations = [_compute_deviations(counts, sizes, group_index) for counts in values.T[:4]]
    groups["encounter_deviations"] = np.column_stack(deviations[:3])
    groups["sick_friend_deviation"] = deviations[3]
    return groups


def _compute_deviations(counts: Floats, sizes: Ints, group_index: Ints) -> Floats:
    """Return the standard deviation of `counts` in each group, as a power of sqrt(2) or 0."""
    size, total, square_total = (np.bincount(group_index, sizes * counts**n) for n in range(3))
    deviations = np.sqrt(np.maximum(square_total / size - (total / size) ** 2, 1e-9))
    return np.where(deviations < _MIN_DEVIATION, 0, 2 ** (np.rint(2 * np.log2(deviations)) / 2))


@kernel
def _partition_rows(coordinates: Floats, sizes: Ints, day_bounds: Ints) -> Ints:
    """Return each row's group index, by splitting each day's rows as a k-d tree does.

    Row i stands for `sizes[i]` users. The rows of day d start at `day_bounds[d]`.
    """
    order, group_index = np.arange(len(sizes)), np.empty(len(sizes), np.int64)
    stack = [(day_bounds[d - 1], day_bounds[d]) for d in range(len(day_bounds) - 1, 0, -1)]
    group_count = 0
    while stack:
        start, stop = stack.pop()
        left_count = _split_node(coordinates, sizes, order[start:stop])
        if left_count:
            stack.append((start + left_count, stop))
            stack.append((start, start + left_count))
        else:
            for row in order[start:stop]:
                group_index[row] = group_count
            group_count += 1
    return group_index


@kernel
def _split_node(coordinates: Floats, sizes: Ints, rows: Ints) -> int:
    """Reorder `rows` around the mean of their most variable coordinate.

    Returns the number of rows in the lower part, or 0 if the rows are uniform or a part would
    have fewer than MIN_PEOPLE users.
    """
    total_size, axis, threshold, max_variance = 0, -1, 0.0, 0.0
    sums, square_sums = np.zeros(coordinates.shape[1]), np.zeros(coordinates.shape[1])
    minima, maxima = coordinates[rows[0]].copy(), coordinates[rows[0]].copy()
    for row in rows:
        total_size += sizes[row]
        for column in range(len(sums)):
            value = coordinates[row, column]
            sums[column] += sizes[row] * value
            square_sums[column] += sizes[row] * value**2
            minima[column], maxima[column] = min(minima[column], value), max(maxima[column], value)
    for column in range(len(sums)):
        mean = sums[column] / total_size
        variance = square_sums[column] / total_size - mean**2
        if variance > max_variance and maxima[column] - minima[column] > _MIN_RANGE:
            axis, threshold, max_variance = column, mean, variance
    if axis < 0 or total_size < 2 * MIN_PEOPLE:
        return 0

    left_count = left_size = 0
    for index, row in enumerate(rows):
        if coordinates[row, axis] <= threshold:
            rows[index], rows[left_count] = rows[left_count], row
            left_count, left_size = left_count + 1, left_size + sizes[row]
    # Move the rows nearest to the threshold into the part that is too small.
    step = 1 if left_size < MIN_PEOPLE else -1
    while (left_size if step > 0 else total_size - left_size) < MIN_PEOPLE:
        nearest = boundary = left_count if step > 0 else left_count - 1
        for index in range(boundary, len(rows) if step > 0 else -1, step):
            if step * coordinates[rows[index], axis] < step * coordinates[rows[nearest], axis]:
                nearest = index
        rows[boundary], rows[nearest] = rows[nearest], rows[boundary]
        left_count, left_size = left_count + step, left_size + step * sizes[rows[boundary]]
    return left_count if min(left_size, total_size - left_size) >= MIN_PEOPLE else 0
