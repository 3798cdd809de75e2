"""Finding exact points that many authors share: venues, or an app's point for a whole town."""

import numpy as np

from broadstreet.inspection.colocation import ColocationIndex, compute_ranks
from broadstreet.inspection.results import SuspectPoint
from broadstreet_models.arrays import Bools, Ints, Records
from broadstreet_models.grid import unpack_cells

MIN_AUTHORS = 5
MAX_LISTED = 100

_DECIMALS = 5  # as `compute_point_keys` rounds


def find_suspect_points(visits: Records, slack_s: int) -> tuple[list[SuspectPoint], Bools]:
    """Return the points with the most authors, and which `visits` are on any suspect point."""
    points, point_index = np.unique(visits["point"], return_inverse=True)
    is_frequent = np.bincount(point_index)[point_index] >= MIN_AUTHORS
    location, user, time = (
        point_index[is_frequent],
        visits["user"][is_frequent],
        visits["time"][is_frequent],
    )
    pair_keys = np.sort(location << 32 | compute_ranks(user))
    authors = np.bincount(pair_keys[np.diff(pair_keys, prepend=-1) > 0] >> 32)
    counts = np.bincount(location)
    colocated = ColocationIndex(location, user, time).count_colocated(slack_s)
    pairs = np.bincount(location, colocated).astype(np.int64) // 2
    top = np.lexsort((-pairs, -authors))[:MAX_LISTED]
    top = top[authors[top] >= MIN_AUTHORS]
    columns = (column[top].tolist() for column in (authors, counts, pairs))
    is_suspect = is_frequent.copy()
    is_suspect[is_frequent] = authors[location] >= MIN_AUTHORS
    return list(map(SuspectPoint, _format_points(points[top]), *columns, strict=True)), is_suspect


def select_top_points(points: list[SuspectPoint]) -> list[SuspectPoint]:
    """Return the `MAX_LISTED` of `points` with the most authors."""
    return sorted(points, key=lambda point: (-point.authors, -point.pairs, point.point))[
        :MAX_LISTED
    ]


def _format_points(points: Ints) -> list[str]:
    lats, lons = (steps / 10**_DECIMALS for steps in unpack_cells(points))
    return [f"{lat:.{_DECIMALS}f},{lon:.{_DECIMALS}f}" for lat, lon in zip(lats, lons, strict=True)]
