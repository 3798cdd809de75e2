"""The counts that the API serves for an open day, such that no two differ by a small group.

Each count keeps its served value until at least MIN_PEOPLE people have changed it, by at least as
much. To tell, a count has a checksum for each author bucket of `row_encoding`: the number of its
posts in that bucket, modulo 256. Each checksum that differs is at least one person.
"""

from typing import NamedTuple

import numpy as np

from broadstreet_models.areas.counts import MIN_PEOPLE, DayCounts, Totals, sum_published
from broadstreet_models.areas.row_encoding import AREA_BITS, BUCKET_COUNT
from broadstreet_models.arrays import Bools, Ints, Records, search_sorted

_POSTS, _SICK = 0, 1
_TOTAL, _REMAINDER, _FIRST_AREA = 0, 1, 2

GROUP = np.dtype([("area", "<i8"), ("counts", "<i4", 2), ("checksums", "u1", (2, BUCKET_COUNT))])
"""Published posts and sick posts, or 0: of the day, of the day less its areas, of each area."""


class DaySnapshot(NamedTuple):
    """The published fields of `DayCounts`, and their GROUP records."""

    totals: Totals
    areas: Records
    hours: Records
    syndrome_totals: list[int]
    syndrome_areas: Ints
    groups: Records


def build_snapshot(counts: DayCounts) -> DaySnapshot:
    """Return the snapshot of `counts`."""
    areas = counts.areas
    groups = np.zeros(_FIRST_AREA + len(areas), GROUP)
    groups["area"] = np.append([-2, -1], areas["area"])
    values, checksums = groups["counts"], groups["checksums"]
    values[_TOTAL] = [count or 0 for count in counts.totals]
    values[_REMAINDER] = values[_TOTAL] - sum_published(areas)
    values[_FIRST_AREA:] = np.column_stack([areas["posts"], areas["sick"] * areas["sick_shown"]])
    checksums[_REMAINDER:] = counts.checksums
    checksums[_REMAINDER] *= values[_REMAINDER, _POSTS] > 0
    suppressed = checksums[_FIRST_AREA:, _SICK][~areas["sick_shown"]]
    checksums[_REMAINDER, _SICK] += suppressed.sum(axis=0, dtype=np.uint8)
    checksums *= values[..., None] > 0
    _sum_groups(groups)
    return DaySnapshot(
        counts.totals, areas, counts.hours, counts.syndrome_totals, counts.syndrome_areas, groups
    )


def advance_snapshot(served: DaySnapshot, current: DaySnapshot) -> DaySnapshot:
    """Return `current`, with the `served` value of each count that a small group has changed.

    Counts by hour and syndrome change only with the count that they are part of.
    """
    groups, previous = current.groups.copy(), np.zeros_like(current.groups)
    indices, found = search_sorted(served.groups["area"], groups["area"])
    previous[found] = served.groups[indices[found]]
    is_held = _hold_small_changes(groups[_REMAINDER:], previous[_REMAINDER:])[1:]
    _sum_groups(groups)
    (is_total_held,) = _hold_small_changes(groups[:_REMAINDER], previous[:_REMAINDER])

    areas, syndrome_areas = current.areas.copy(), current.syndrome_areas.copy()
    areas["posts"], sick = groups["counts"][_FIRST_AREA:].T
    areas["sick"] = np.where(areas["sick_shown"], sick, areas["sick"])
    held_rows = indices[_FIRST_AREA:][is_held[:, _SICK]] - _FIRST_AREA
    syndrome_areas[is_held[:, _SICK]] = served.syndrome_areas[held_rows]
    posts, sick = groups["counts"][_TOTAL].tolist()
    # A change from 0 to a suppressed count would also be a small group.
    totals = posts or None, sick or (0 if served.totals[_SICK] == 0 and posts else None)
    return DaySnapshot(
        totals,
        areas,
        _advance_hours(served.hours, current.hours, areas["area"], is_held),
        (served if is_total_held[_SICK] else current).syndrome_totals,
        syndrome_areas,
        groups,
    )


def _sum_groups(groups: Records) -> None:
    """Set the total of `groups` to the sum of the others."""
    for field in ("counts", "checksums"):
        groups[field][_TOTAL] = groups[field][_REMAINDER:].sum(axis=0)


def _hold_small_changes(groups: Records, previous: Records) -> Bools:
    """Reset each count of `groups` that is a small group from `previous`, and return which."""
    counts, previous_counts = groups["counts"], previous["counts"]
    people = np.count_nonzero(groups["checksums"] != previous["checksums"], axis=2)
    is_small = np.minimum(people, np.abs(counts - previous_counts)) < MIN_PEOPLE
    is_held: Bools = is_small & (counts > 0) & (previous_counts > 0)
    for field in ("counts", "checksums"):
        groups[field][is_held] = previous[field][is_held]
    return is_held


def _advance_hours(served: Records, current: Records, areas: Ints, is_held: Bools) -> Records:
    """Return `current`, with the `served` posts or sick posts of the `areas` where `is_held`."""

    def select_rows(column: int) -> tuple[Ints, Records]:
        held_areas = areas[is_held[:, column]]
        rows = np.concatenate(
            [
                served[np.isin(served["area"], held_areas)],
                current[~np.isin(current["area"], held_areas)],
            ]
        )
        keys = (rows["hour"].astype(np.int64) << AREA_BITS) | rows["area"]
        return np.sort(keys), rows[np.argsort(keys)]

    (keys, hours), (sick_keys, sick_hours) = select_rows(_POSTS), select_rows(_SICK)
    indices, found = search_sorted(sick_keys, keys)
    for field in ("sick", "sick_shown"):
        hours[field] = 0
        hours[field][found] = sick_hours[field][indices[found]]
    return hours
