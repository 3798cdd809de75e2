"""EARS C1, C2 and C3, as `earsC` in R's surveillance package defines them, allowing for volume.

Each compares a day's count with the mean and spread of seven earlier days: C1 with the seven just
before, C2 with the seven that ended three days ago. C3 adds up how far C2's score was above 1 on
the two days before. Here the baseline is a rate, sick posts among posts, so that a busy day raises
no alarm. At constant volume, and given the same `minSigma`, the alarms are R's.
"""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from broadstreet_models.arrays import Bools, Floats

METHODS = ("C1", "C2", "C3")
BASELINE_DAYS = 7
MIN_BASELINE_DAYS = 5
HISTORY_DAYS = BASELINE_DAYS + 4
"""How many days before the one under test are read."""

_Z1, _Z2, _Z3 = (NormalDist().inv_cdf(1 - alpha) for alpha in (0.001, 0.001, 0.025))

MinSigma = Callable[[Floats], Floats]


class EarsResult(NamedTuple):
    alarms: Bools  # for each area, a column for each of METHODS
    expected: Floats  # by C2's baseline, else by C1's


class _Baseline(NamedTuple):
    expected: Floats
    score: Floats  # in standard deviations; NaN where there is no baseline


def compute_min_sigma(expected: Floats, burst: Floats | float = 1) -> Floats:
    """Return 1.2 Poisson deviations of `expected`, combined with a daily drift of 15%.

    Seven days often understate it: with no floor, one quiet day in twenty raises an alarm.
    Sick posts that come `burst` at a time from one author have `burst` times the variance.
    """
    return np.asarray(np.hypot(1.2 * np.sqrt(np.maximum(expected, 1) * burst), 0.15 * expected))


def run_ears(sick: Floats, posts: Floats, min_sigma: MinSigma = compute_min_sigma) -> EarsResult:
    """Test the last day of `sick` and `posts`, indexed by area and HISTORY_DAYS + 1 days.

    A day with no posts is a gap, and is left out of baselines.

    >>> sick = np.array([[9, 11, 10, 8, 12, 10, 9, 11, 10, 12, 8, 30]] * 2, float)
    >>> posts = np.array([[500] * 12, [500] * 11 + [1500]], float)
    >>> run_ears(sick, posts).alarms
    array([[ True,  True, False],
           [False, False, False]])
    """
    today = HISTORY_DAYS
    c1 = _compute_baseline(sick, posts, today, 0, min_sigma)
    c2, *earlier = (_compute_baseline(sick, posts, today - ago, 2, min_sigma) for ago in range(3))
    excess = sum(np.maximum(0, day.score - 1) for day in earlier)
    c3 = (excess > _Z3) & (sick[:, today] > 0) & np.isfinite(c2.score)
    return EarsResult(
        np.column_stack([c1.score > _Z1, c2.score > _Z2, c3]),
        np.where(np.isnan(c2.expected), c1.expected, c2.expected),
    )


def compute_mean_volume(posts: Floats) -> Floats:
    """Return the mean of `posts` over the BASELINE_DAYS before its last column, without gaps."""
    baseline = posts[:, -1 - BASELINE_DAYS : -1]
    return np.asarray(baseline.sum(axis=1) / np.maximum(1, np.count_nonzero(baseline, axis=1)))


def _compute_baseline(
    sick: Floats, posts: Floats, day: int, guard: int, min_sigma: MinSigma
) -> _Baseline:
    days = slice(day - guard - BASELINE_DAYS, day - guard)
    counts, volumes, volume = sick[:, days], posts[:, days], posts[:, day]
    day_count = np.count_nonzero(volumes, axis=1)
    total = np.where((day_count >= MIN_BASELINE_DAYS) & (volume > 0), volumes.sum(axis=1), np.nan)
    rate = counts.sum(axis=1) / total
    expected = counts.sum(axis=1) * volume / total
    with np.errstate(divide="ignore", invalid="ignore"):
        squares = np.nansum((counts - rate[:, None] * volumes) ** 2 / volumes, axis=1)
        sigma = np.sqrt(squares / (day_count - 1) * volume)
        sigma = np.maximum(sigma, min_sigma(expected))
        # Allow for the estimated rate's own variance. The factor is 1 at constant volume.
        inflation = np.sqrt((1 + volume / total) / (1 + 1 / BASELINE_DAYS))
        return _Baseline(expected, (sick[:, day] - expected) / (sigma * inflation))
