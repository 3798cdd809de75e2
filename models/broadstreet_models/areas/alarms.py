"""Area alarms: EARS applied to a day's counts."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from broadstreet_models.areas import ears
from broadstreet_models.areas.counts import COUNT
from broadstreet_models.arrays import Ints, Records


class Alarm(NamedTuple):
    area: int
    methods: list[str]
    posts: int
    sick: int  # 0 if deletions have since made it a small group
    expected: int  # rounded up, because the exact value would reveal earlier suppressed counts


def find_alarms(
    counts: Records, history: Sequence[Records], day_ended: bool, raised: Sequence[Alarm] = ()
) -> list[Alarm]:
    """Test a day's `counts` against the `ears.HISTORY_DAYS` days of `history`, oldest first.

    Only an area whose sick count is published can be in alarm. Until `day_ended`, the bound is
    that of a day of average volume, so that a morning's high rate raises no alarm.

    The alarms already `raised` that day come first in the result, with the current counts: the
    difference from stale counts could be a small group.
    """
    counts = counts[counts["sick_shown"]]
    series = _build_series(counts["area"], [*history, counts])
    sick, posts = series["sick"].astype(float), series["posts"].astype(float)
    burst = series["sick_squared"].sum(axis=1) / sick.sum(axis=1)
    if not day_ended:
        posts[:, -1] = np.maximum(posts[:, -1], ears.compute_mean_volume(posts))
    exceeded, expected = ears.run_ears(sick, posts, partial(ears.compute_min_sigma, burst=burst))
    # C3 ignores the day itself, and would continue after the counts return to the baseline.
    in_alarm = exceeded.any(axis=1) & (counts["sick"] > np.ceil(expected))
    alarms = {alarm.area: alarm._replace(posts=0, sick=0) for alarm in raised}
    for row in np.flatnonzero(in_alarm | np.isin(counts["area"], list(alarms))):
        area, post_count, sick_count, *_ = counts[row].tolist()
        methods = compress(ears.METHODS, exceeded[row]) if in_alarm[row] else alarms[area].methods
        expected_count = max(1, math.ceil(np.nan_to_num(expected[row])))
        alarms[area] = Alarm(area, list(methods), post_count, sick_count, expected_count)
    return list(alarms.values())


def compute_series(area: int, days: Sequence[Records]) -> tuple[list[int | None], list[int | None]]:
    """Return the published and expected sick posts of `area` in `days[HISTORY_DAYS:]`."""
    (series,) = _build_series(np.array([area]), days)
    windows = sliding_window_view(series, ears.HISTORY_DAYS + 1)
    _, expected = ears.run_ears(windows["sick"].astype(float), windows["posts"].astype(float))
    return (
        [int(day["sick"]) if day["sick_shown"] else None for day in windows[:, -1]],
        [None if math.isnan(count) else max(1, math.ceil(count)) for count in expected.tolist()],
    )


def _build_series(areas: Ints, days: Sequence[Records]) -> Records:
    """Return COUNT records by `areas` and `days`, with zeros where an area is not listed."""
    series = np.zeros((len(areas), len(days)), COUNT)
    for column, counts in enumerate(days):
        _, rows, indices = np.intersect1d(areas, counts["area"], True, return_indices=True)
        series[rows, column] = counts[indices]
    return series
