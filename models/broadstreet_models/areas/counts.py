"""A day's published counts, with suppression of small groups.

A small group is 1 to `MIN_PEOPLE - 1` authors of posts, or of sick posts. No count describes one,
and neither does the difference between a day's total and its areas.
"""

from typing import NamedTuple

import numpy as np

from broadstreet_models.areas.row_encoding import (
    AREA_BITS,
    AREA_SHIFT,
    SYNDROME_BITS,
    get_areas,
    get_syndromes,
)
from broadstreet_models.areas.sums import DaySums, GroupSums
from broadstreet_models.arrays import Bools, Bytes, Ints, Records, search_sorted
from broadstreet_models.syndromes import Syndrome

MIN_PEOPLE = 5

_FIELDS = [("area", "<i8"), ("posts", "<i4"), ("sick", "<i4"), ("sick_shown", "?")]

COUNT = np.dtype([*_FIELDS, ("sick_squared", "<f4")])
"""An area with at least MIN_PEOPLE authors. Unless `sick_shown`, `sick` is for baselines only.

`sick_squared` is the sum of the squares of each author's number of sick posts.
"""

HOURLY_COUNT = np.dtype([*_FIELDS, ("hour", "u1")])

_MARK_MASK = (1 << AREA_SHIFT) - 1

type Totals = tuple[int | None, int | None]
"""The whole feed's posts and sick posts on one day. None is a suppressed count."""


class DayCounts(NamedTuple):
    totals: Totals
    areas: Records  # of COUNT, sorted by area
    hours: Records  # of HOURLY_COUNT, sorted by hour and area
    syndrome_totals: list[int]  # sick posts by syndrome, rounded to fives; 0 is suppressed
    syndrome_areas: Ints  # the same, with a row for each of `areas`
    # The remaining fields are not suppressed, and are only for `served` and the cluster scan.
    checksums: Bytes  # of `GroupSums`: for the posts outside `areas`, then for each of `areas`
    active_areas: Ints
    author_counts: Ints  # for each of `active_areas`
    sick_facts: Ints
    sick_authors: Ints


def count_day(sums: DaySums) -> DayCounts:
    """Suppress the small groups in `sums`.

    Hashes can collide, so authors may be undercounted but are never overcounted.
    """
    groups, _, sick_facts, sick_authors = sums
    is_located = groups.key != 0
    is_listed = is_located & (groups.authors >= MIN_PEOPLE)
    areas = _to_records(groups, is_listed, COUNT)
    areas["sick_squared"] = groups.sick_squared[is_listed]
    totals = _compute_totals(sums, is_listed, areas)
    rows, found = search_sorted(areas["area"], get_areas(sick_facts))
    marks = (((sick_facts & _MARK_MASK) >> 1) << SYNDROME_BITS) | get_syndromes(sick_authors)
    by_area = _count_syndromes(rows[found], marks[found], len(areas))
    (overall,) = _count_syndromes(np.zeros_like(rows), sick_authors, 1)
    unlisted_checksums = groups.checksums[~is_listed].sum(axis=0, dtype=np.uint8, keepdims=True)
    return DayCounts(
        totals=totals,
        areas=areas,
        hours=_count_hours(sums.hours),
        syndrome_totals=(overall * bool(totals[1])).tolist(),
        syndrome_areas=by_area * areas["sick_shown"][:, None],
        checksums=np.concatenate([unlisted_checksums, groups.checksums[is_listed]]),
        active_areas=groups.key[is_located],
        author_counts=groups.authors[is_located],
        sick_facts=sick_facts,
        sick_authors=sick_authors,
    )


def round_counts(counts: Ints, author_counts: Ints) -> Ints:
    """Round `counts` to multiples of MIN_PEOPLE, or to 0 where `author_counts` is under it.

    The parts of a published count are rounded, so that subtracting them leaves no exact remainder.
    """
    rounded = (counts + MIN_PEOPLE // 2) // MIN_PEOPLE * MIN_PEOPLE
    return np.where(author_counts >= MIN_PEOPLE, rounded, 0)


def suppress_totals(totals: Totals, areas: Records) -> Totals:
    """Apply the rule of `count_day` to `totals` whose facts are gone, counting posts as authors."""
    posts, sick = totals
    listed_posts, shown_sick = sum_published(areas)
    if posts is None or 0 < posts - listed_posts < MIN_PEOPLE:
        posts = listed_posts or None
    if sick is not None and (posts is None or 0 < sick - shown_sick < MIN_PEOPLE):
        sick = shown_sick or None
    return posts, sick


def _compute_totals(sums: DaySums, is_listed: Bools, areas: Records) -> Totals:
    """Total `sums`, less any small group that subtracting the listed `areas` would reveal."""
    listed_posts, shown_sick = sum_published(areas)
    sick_facts, sick_authors = sums.sick_facts, sums.sick_authors >> SYNDROME_BITS
    sick_areas = get_areas(sick_facts)
    is_remainder = ~search_sorted(areas["area"][areas["sick_shown"]], sick_areas)[1]
    posts = int(sums.areas.posts.sum())
    if _estimate_min_authors(sums.areas, ~is_listed) < MIN_PEOPLE:
        posts = listed_posts
        is_remainder &= search_sorted(areas["area"], sick_areas)[1]
    if not posts:
        return None, None
    # Marks, which are comparable among unlocated posts, collide less than groups of authors.
    marks = sick_facts[is_remainder & (sick_areas == 0)] & _MARK_MASK
    if max(len(np.unique(sick_authors[is_remainder])), len(np.unique(marks))) >= MIN_PEOPLE:
        return posts, shown_sick + int(is_remainder.sum())
    return posts, shown_sick or (None if len(sick_areas) else 0)


def sum_published(areas: Records) -> tuple[int, int]:
    """Return the sums of the published posts and sick posts of `areas`."""
    return int(areas["posts"].sum()), int(areas["sick"][areas["sick_shown"]].sum())


def _estimate_min_authors(groups: GroupSums, is_selected: Bools) -> int:
    """Return a lower bound on the number of authors in the selected `groups` together."""
    bucket_count = np.count_nonzero(groups.checksums[is_selected, 0].any(axis=0))
    return int(groups.authors[is_selected].max(initial=bucket_count))


def _to_records(groups: GroupSums, is_listed: Bools, dtype: np.dtype[np.void]) -> Records:
    counts = np.zeros(np.count_nonzero(is_listed), dtype)
    counts["area"] = groups.key[is_listed]
    counts["posts"] = groups.posts[is_listed]
    counts["sick"] = groups.sick[is_listed]
    counts["sick_shown"] = groups.sick_authors[is_listed] >= MIN_PEOPLE
    return counts


def _count_hours(groups: GroupSums) -> Records:
    """Count by hour and area, rounded so that a day less its listed hours is not exact."""
    counts = _to_records(groups, groups.authors >= MIN_PEOPLE, HOURLY_COUNT)
    counts["hour"], counts["area"] = np.divmod(counts["area"], 1 << AREA_BITS)
    counts["sick"] *= counts["sick_shown"]
    for field in ("posts", "sick"):
        counts[field] = round_counts(counts[field], counts[field])
    return counts


def _count_syndromes(rows: Ints, sick_authors: Ints, row_count: int) -> Ints:
    """Return rounded counts by row and syndrome of the sick posts that belong to `rows`."""
    cells, cell_count = (
        rows * len(Syndrome) + get_syndromes(sick_authors),
        row_count * len(Syndrome),
    )
    author_cells = np.unique((cells << 32) | (sick_authors & 0xFFFFFFFF)) >> 32
    counts = (np.bincount(each, minlength=cell_count) for each in (cells, author_cells))
    return round_counts(*counts).reshape(row_count, len(Syndrome))
