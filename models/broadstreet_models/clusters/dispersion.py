"""Overdispersion: the ratio of the variance of daily cases to their mean."""

import numpy as np

from broadstreet_models.arrays import Floats
from broadstreet_models.clusters.circles import Circles
from broadstreet_models.clusters.statistic import compute_expected

_RADIUS_INDEX = 3  # the circles that the mixture weights most
_MIN_CASES = 10
_MIN_DAYS = 7
_MIN_SAMPLE_CIRCLES = 50
_DAILY_CASES_BIN_EDGES = [1, 4, 16, 64, 256]


def estimate_dispersions(cases: Floats, weights: Floats, circles: Circles) -> Floats:
    """Return the dispersion, at least 1, of the circle around each area.

    `cases` and `weights` are the baseline, by area and day. A dispersion is the median of those of
    the circles with about as many cases. It thus grows with size where rates vary from day to
    day, and a past outbreak in a few circles does not raise it.
    """
    totals = circles.sum_values(cases.sum(axis=1))[:, _RADIUS_INDEX]
    dispersions, day_count = np.ones_like(totals), int(weights.any(axis=0).sum())
    if day_count < _MIN_DAYS:
        return dispersions
    residuals = circles.sum_values(cases - compute_expected(cases, weights))[:, _RADIUS_INDEX]
    squares = (residuals**2).sum(axis=1) * day_count / (day_count - 1)
    bins = np.digitize(totals / day_count, _DAILY_CASES_BIN_EDGES)
    is_sampled = totals >= _MIN_CASES
    ratios, sample_bins = squares[is_sampled] / totals[is_sampled], bins[is_sampled]
    for index in np.unique(sample_bins):
        distances = np.abs(sample_bins - index)  # a bin with few circles includes its neighbors
        max_distance = np.sort(distances)[:_MIN_SAMPLE_CIRCLES][-1]
        dispersions[bins == index] = max(1, np.median(ratios[distances <= max_distance]))
    return dispersions
