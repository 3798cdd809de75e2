"""Observed and expected cases in cylinders, and how well each cylinder fits as a cluster.

A cylinder is a circle of areas over the last 1 to `max_days` days. Arrays of cylinders are indexed
by center, radius and duration. The fit is the Poisson log likelihood ratio of Kulldorff et
al., "A Space-Time Permutation Scan Statistic for Disease Outbreak Detection" (2005). At constant
volume, and with every cell in the fit of the day rates, the expected counts are theirs too.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from broadstreet_models.arrays import Bools, Floats
from broadstreet_models.clusters.circles import Circles

_FIT_ITERATIONS = 12


class Cylinders(NamedTuple):
    observed: Floats
    expected: Floats
    log_likelihood_ratio: Floats


def fit_day_rates(
    cases: Floats, volume: Floats, included: Bools | bool = True, prior_cases: float = 0
) -> Floats:
    """Fit `volume` times an area's rate times a day's rate to the `included` cells of `cases`.

    Both are indexed by area and day. The fit is by iterative proportional fitting, with each day's
    relative rate shrunk towards 1 by the weight of `prior_cases`.
    """
    weights, cases = volume * included, cases * included
    area_totals, day_totals = cases.sum(axis=1), cases.sum(axis=0)
    day_rates = np.ones(len(day_totals))
    for _ in range(_FIT_ITERATIONS):
        area_rates = divide_or_zero(area_totals, np.einsum("ad,d->a", weights, day_rates))
        exposures = np.einsum("a,ad->d", area_rates, weights)
        day_rates = divide_or_zero(day_totals + prior_cases, exposures + prior_cases)
    return day_rates


def compute_expected(cases: Floats, weights: Floats, included: Bools | bool = True) -> Floats:
    """Scale each area's `weights` so that their `included` cells sum to those of `cases`."""
    area_rates = divide_or_zero((cases * included).sum(axis=1), (weights * included).sum(axis=1))
    return np.asarray(weights * area_rates[:, None])


def score_cylinders(cases: Floats, expected: Floats, circles: Circles, max_days: int) -> Cylinders:
    """Sum `cases` and `expected`, which are indexed by area and day, over every cylinder."""
    observed, means = (
        circles.sum_values(np.cumsum(values[:, : -max_days - 1 : -1], axis=1))
        for values in (cases, expected)
    )
    ratios, has_excess = np.zeros_like(means), (observed > means) & (means > 0)
    inside = observed[has_excess], means[has_excess]
    outside = (np.maximum(0, cases.sum() - counts) for counts in inside)
    ratios[has_excess] = rel_entr(*inside) + rel_entr(*outside)
    return Cylinders(observed, means, ratios)


def divide_or_zero(numerators: Floats, denominators: Floats) -> Floats:
    """Divide, with a result of 0 where `denominators` is 0."""
    return np.asarray(numerators / np.where(denominators > 0, denominators, np.inf))
