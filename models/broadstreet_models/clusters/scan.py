"""The search for significant clusters that end on the last day of a window."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from broadstreet_models.areas.row_encoding import Digests
from broadstreet_models.arrays import Bools, Floats, Ints
from broadstreet_models.clusters.cases import MAX_CLUSTER_DAYS
from broadstreet_models.clusters.circles import Circles
from broadstreet_models.clusters.dispersion import estimate_dispersions
from broadstreet_models.clusters.mixture import build_mixture, compute_terms
from broadstreet_models.clusters.replicates import simulate_statistics
from broadstreet_models.clusters.sketches import estimate_cases_per_person, estimate_cylinder_people
from broadstreet_models.clusters.statistic import compute_expected, fit_day_rates, score_cylinders

MIN_BASELINE_DAYS = 7
REPLICATE_COUNT = 999
MAX_P_VALUE = 0.008

_WEEKLY_PATTERN_P_VALUE = 0.05
_ABOVE_PATTERN_P_VALUE = 0.002
_MIN_EXCLUDED_RELATIVE_RISK = 3
_MAX_CASE_SHARE = 0.5
_TAIL_FACTOR = 1.5  # a negative binomial has a longer tail than a scaled Poisson of equal variance
_DAY_RATE_PRIOR_CASES = 5


class ScanResult(NamedTuple):
    center: int  # an area's index
    radius_index: int
    members: Ints  # area indices
    day_count: int
    log_likelihood_ratio: float
    p_value: float
    daily_expected: Floats  # for each day of the window, had there been no cluster
    cases_per_person: float


def find_clusters(
    cases: Floats,
    volume: Floats,
    circles: Circles,
    seed: int,
    max_p_value: float = MAX_P_VALUE,
    sketches: Digests | None = None,
) -> list[ScanResult]:
    """Return the disjoint clusters whose p-value is at most `max_p_value`, most likely first.

    `cases` and `volume` count people by area and day. A day with no volume is a gap. If a person
    can be several cases, `sketches` covers the last MAX_CLUSTER_DAYS days. The result depends only
    on the arguments.
    """
    has_data = volume.any(axis=0)
    if not has_data[-1] or has_data[:-1].sum() < MIN_BASELINE_DAYS:
        return []
    if cases.sum() > _MAX_CASE_SHARE * volume.sum():
        volume = np.ones_like(volume) * has_data  # in a list of cases, volume is the signal
    # A cylinder covers at most half of the days with data.
    max_days = min(MAX_CLUSTER_DAYS, int((np.cumsum(has_data[::-1]) <= has_data.sum() // 2).sum()))
    weights = volume * _fit_background_day_rates(cases, volume, circles, max_days)
    expected = compute_expected(cases, weights)
    people, cases_per_person = np.array(np.inf), 1.0
    if sketches is not None:
        people = estimate_cylinder_people(sketches[:, -max_days:], circles)
        recent_cases = circles.sum_values(cases[:, -max_days:].sum(axis=1))
        cases_per_person = estimate_cases_per_person(recent_cases, people[..., -1])
    # As in quasi-likelihood, counts divided by their dispersion are tested as Poisson counts.
    dispersions = estimate_dispersions(cases[:, :-max_days], weights[:, :-max_days], circles)
    scales = 1 / np.maximum(1 + _TAIL_FACTOR * (dispersions - 1), cases_per_person)
    scaled_cases, scaled_expected = cases * scales[:, None], expected * scales[:, None]
    cylinders = score_cylinders(scaled_cases, scaled_expected, circles, max_days)
    mixture = build_mixture(cylinders.expected, circles.sum_values(scaled_cases.sum(axis=1)))
    terms = compute_terms(mixture, np.minimum(cylinders.observed, people))
    if (statistic := _sum_exponentials(terms)) == -np.inf:
        return []
    simulated, rng = np.empty(0), np.random.default_rng(seed)
    for block in simulate_statistics(
        cases, scaled_expected, circles, mixture, REPLICATE_COUNT, rng
    ):
        simulated = np.append(simulated, block)
        if _compute_p_value(statistic, simulated) > max_p_value:
            return []
    clusters = []
    ratios = cylinders.log_likelihood_ratio
    for index, own_statistic, remainder in _partition_terms(terms, ratios, circles):
        center, radius_index, day_count = index[0], index[1], index[2] + 1
        members = circles.get_members(center, radius_index)
        p_value = _compute_p_value(own_statistic, simulated)
        if p_value <= max_p_value and not _is_weekly_pattern(
            cases[members], expected[members], day_count
        ):
            is_included = _exclude_cylinder(cases, members, day_count)
            baseline = compute_expected(cases, weights, is_included)[members].sum(axis=0)
            clusters.append(
                ScanResult(
                    center,
                    radius_index,
                    members,
                    day_count,
                    ratios.item(index),
                    p_value,
                    baseline,
                    cases_per_person,
                )
            )
        if _compute_p_value(remainder, simulated) > max_p_value:
            break
    return clusters


def _sum_exponentials(terms: Floats) -> float:
    """Return the log of the sum of the exponentials of `terms`, or -inf if none is finite."""
    return float(np.logaddexp.reduce(terms[terms > -np.inf]))


def _compute_p_value(statistic: float, simulated: Floats) -> float:
    """Return the p-value of `statistic`: a lower bound until `simulated` has every replicate."""
    return (1 + int((simulated >= statistic).sum())) / (REPLICATE_COUNT + 1)


def _fit_background_day_rates(
    cases: Floats, volume: Floats, circles: Circles, max_days: int
) -> Floats:
    """Fit each day's rate, without the most likely cylinder if its excess is large.

    An outbreak that makes up much of a day's cases would otherwise raise its own expected count.
    """
    cylinders = score_cylinders(cases, compute_expected(cases, volume), circles, max_days)
    ratios = cylinders.log_likelihood_ratio
    center, radius_index, day_index = map(int, np.unravel_index(ratios.argmax(), ratios.shape))
    is_included = _exclude_cylinder(cases, circles.get_members(center, radius_index), day_index + 1)
    day_rates = fit_day_rates(cases, volume, is_included, _DAY_RATE_PRIOR_CASES)
    baseline = compute_expected(cases, volume * day_rates, is_included)
    if cases[~is_included].sum() >= _MIN_EXCLUDED_RELATIVE_RISK * baseline[~is_included].sum():
        return day_rates
    return fit_day_rates(cases, volume, prior_cases=_DAY_RATE_PRIOR_CASES)


def _partition_terms(
    terms: Floats, ratios: Floats, circles: Circles
) -> Iterator[tuple[tuple[int, ...], float, float]]:
    """Yield the indices of cylinders that share no area, in descending order of `ratios`.

    Each comes with the statistic of the remaining `terms` whose circles overlap its own, and with
    that of the rest.
    """
    terms = terms.copy()
    while (is_remaining := terms > -np.inf).any():
        best = np.where(is_remaining, ratios, -1).argmax()
        index = tuple(map(int, np.unravel_index(best, terms.shape)))
        is_member = np.zeros(len(terms))
        is_member[circles.get_members(*index[:2])] = 1
        overlaps = circles.sum_values(is_member) > 0
        statistic = _sum_exponentials(terms[overlaps])
        terms[overlaps] = -np.inf
        yield index, statistic, _sum_exponentials(terms)


def _is_weekly_pattern(cases: Floats, expected: Floats, day_count: int) -> bool:
    """Return whether the last `day_count` days of `cases` repeat an excess on those weekdays.

    `expected` allows for the weekly pattern of the whole feed, but not for a local one.
    """
    daily_cases, daily_expected = cases.sum(axis=0), expected.sum(axis=0)
    days_ago = np.arange(len(daily_cases))[::-1]
    is_recent, is_same_weekday = days_ago < day_count, days_ago % 7 < day_count

    def compute_p_value(is_tested: Bools, is_included: Bools) -> float:
        """Test for an excess on the `is_tested` days among the `is_included` days."""
        share = daily_expected[is_tested].sum() / max(1e-9, daily_expected[is_included].sum())
        observed, total = (int(daily_cases[days].sum()) for days in (is_tested, is_included))
        return float(bdtrc(observed - 1, total, min(1, share)))

    return (
        compute_p_value(is_same_weekday & ~is_recent, ~is_recent) <= _WEEKLY_PATTERN_P_VALUE
        and compute_p_value(is_recent, is_same_weekday) > _ABOVE_PATTERN_P_VALUE
    )


def _exclude_cylinder(cases: Floats, members: Ints, day_count: int) -> Bools:
    """Return a mask of `cases` that is False for the last `day_count` days of `members`."""
    is_included = np.ones(cases.shape, np.bool_)
    is_included[members, -day_count:] = False
    return is_included
