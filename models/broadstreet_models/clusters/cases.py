"""The scan's input: cases and volume by area and day.

A case is a person's first located sick post after `MAX_CLUSTER_DAYS - 1` days without one. The
cases of a cluster are therefore distinct people. For aggregate-only mode, see `sketches`.
"""

from collections.abc import Sequence

import numpy as np

from broadstreet_models.areas.counts import DayCounts
from broadstreet_models.areas.row_encoding import (
    BUCKET_SHIFT,
    GROUP_BITS,
    HOUR_SHIFT,
    SYNDROME_BITS,
    get_areas,
    get_syndromes,
)
from broadstreet_models.arrays import Ints, Records, search_sorted
from broadstreet_models.clusters.sketches import SKETCH
from broadstreet_models.syndromes import Syndrome

WINDOW_DAYS = 56
MAX_CLUSTER_DAYS = 7
SERIES_DAYS = 28

CASE_COUNT = np.dtype(
    [("area", "<i8"), ("volume", "<i4"), ("cases", "<i4", len(Syndrome)), ("sick_shown", "?")]
)
"""An area with any posts. `volume` counts their authors, and `cases` is indexed by syndrome."""


def count_cases(counts: DayCounts, recent_authors: Ints) -> tuple[Records, Ints]:
    """Return a day's CASE_COUNT records, and the hashes of its located sick authors.

    `recent_authors` are the hashes that were returned for the days before that of `counts`.
    """
    is_located = get_areas(counts.sick_facts) != 0
    facts, authors = counts.sick_facts[is_located], counts.sick_authors[is_located]
    hashes, indices = np.unique(authors >> SYNDROME_BITS, return_inverse=True)
    # The least key is in the author's earliest hour, and has the highest syndrome there.
    keys = ((facts & ((1 << BUCKET_SHIFT) - 1)) << SYNDROME_BITS) | get_syndromes(~authors)
    first_keys = np.full(len(hashes), np.iinfo(np.int64).max)
    np.minimum.at(first_keys, indices, keys)
    cases = first_keys[~np.isin(hashes, recent_authors)]
    return _build_records(counts, cases >> SYNDROME_BITS, ~cases), hashes


def count_anonymous_cases(counts: DayCounts) -> tuple[Records, Records]:
    """Return the CASE_COUNT and SKETCH records of a day whose sick authors are stored as groups."""
    is_located = get_areas(counts.sick_facts) != 0
    facts, authors = counts.sick_facts[is_located], counts.sick_authors[is_located]
    order = np.argsort(-authors)
    cases = order[np.unique(facts[order] & ((1 << HOUR_SHIFT) - 1), return_index=True)[1]]
    areas, rows = np.unique(get_areas(facts), return_inverse=True)
    sketches = np.zeros(len(areas), SKETCH)
    sketches["area"] = areas
    bits = np.uint64(1) << ((authors >> SYNDROME_BITS) % (1 << GROUP_BITS)).astype(np.uint64)
    np.bitwise_or.at(sketches["groups"], (rows, get_syndromes(authors)), bits)
    return _build_records(counts, facts[cases], authors[cases]), sketches


def build_window(days: Sequence[Records]) -> tuple[Ints, Records]:
    """Return the areas with a case in any of `days`, and their records by area and day."""
    areas = np.unique(np.concatenate([day["area"][day["cases"].any(axis=1)] for day in days]))
    window = np.zeros((len(areas), len(days)), CASE_COUNT)
    for column, day in enumerate(days):
        indices, found = search_sorted(day["area"], areas)
        window[found, column] = day[indices[found]]
    return areas, window


def _build_records(counts: DayCounts, case_facts: Ints, case_authors: Ints) -> Records:
    records = np.zeros(len(counts.active_areas), CASE_COUNT)
    records["area"], records["volume"] = counts.active_areas, counts.author_counts
    records["sick_shown"] = np.isin(
        records["area"], counts.areas["area"][counts.areas["sick_shown"]]
    )
    rows = np.searchsorted(records["area"], get_areas(case_facts))
    np.add.at(records["cases"], (rows, get_syndromes(case_authors)), 1)
    return records
