"""The correlation between the share of posts that are sick and a reference series."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
from scipy.stats import pearsonr, spearmanr

from broadstreet_models.analysis.confidence_intervals import Estimate

MIN_PERIODS = 5

type DailyCounts = Mapping[date, tuple[int, int]]
"""The number of posts, and of sick posts, on each day."""


class Period(NamedTuple):
    """A value of the reference series, and the days that it covers."""

    first_day: date
    day_count: int
    value: float


class Pair(NamedTuple):
    period: Period
    sick_share: float


class Correlation(NamedTuple):
    period_count: int
    pearson: Estimate
    spearman: float


def pair_periods(counts: DailyCounts, reference: Sequence[Period], lag_days: int = 0) -> list[Pair]:
    """Pair each period with the sick share of the same days, `lag_days` earlier.

    A period is left out unless most of those days are in `counts`.
    """
    pairs = []
    for period in reference:
        days = (period.first_day + timedelta(n - lag_days) for n in range(period.day_count))
        known_counts = [counts[day] for day in days if day in counts]
        if 2 * len(known_counts) > period.day_count:
            post_count, sick_count = map(sum, zip(*known_counts, strict=True))
            pairs.append(Pair(period, sick_count / post_count))
    return pairs


def correlate_pairs(pairs: Sequence[Pair]) -> Correlation | None:
    """Return None for fewer than MIN_PERIODS `pairs`, or if either series is constant."""
    shares, values = [pair.sick_share for pair in pairs], [pair.period.value for pair in pairs]
    if len(pairs) < MIN_PERIODS or not (np.ptp(shares) and np.ptp(values)):
        return None
    linear = pearsonr(shares, values)
    pearson = Estimate(*map(float, (linear.statistic, *linear.confidence_interval())))
    return Correlation(len(pairs), pearson, float(spearmanr(shares, values).statistic))


def correlate_lags(
    counts: DailyCounts, reference: Sequence[Period], lags_days: Iterable[int]
) -> dict[int, Correlation]:
    """Return the correlation at each of `lags_days` that has one. Posts lead at a positive lag."""
    correlations = {lag: correlate_pairs(pair_periods(counts, reference, lag)) for lag in lags_days}
    return {lag: correlation for lag, correlation in correlations.items() if correlation}
