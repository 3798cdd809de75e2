from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from broadstreet_models.analysis.confidence_intervals import estimate_proportion
from broadstreet_models.analysis.k_core import compute_core_numbers, compute_core_profile
from broadstreet_models.analysis.prevalence import (
    Period,
    correlate_lags,
    correlate_pairs,
    pair_periods,
)


@pytest.mark.parametrize(("successes", "trials"), [(0, 50), (3, 70), (500, 90_000), (50, 50)])
def test_proportion_intervals_match_scipys_wilson_intervals(successes, trials):
    expected = binomtest(successes, trials).proportion_ci(method="wilson")
    assert estimate_proportion(successes, trials)[1:] == pytest.approx(tuple(expected), abs=1e-8)


pairs = st.tuples(st.integers(0, 14), st.integers(0, 14)).filter(lambda pair: pair[0] < pair[1])


@given(st.sets(pairs, min_size=1, max_size=70))
def test_core_numbers_follow_the_definition(friendships):
    expected, remaining, core_number = {}, set(friendships), 1
    while remaining:
        users = [user for pair in remaining for user in pair]
        expected |= dict.fromkeys(users, core_number)
        core_number += 1
        while removed := {user for user in users if users.count(user) < core_number}:
            remaining = {pair for pair in remaining if not removed.intersection(pair)}
            users = [user for pair in remaining for user in pair]

    first, second = np.array(sorted(friendships)).T
    assert {
        p: k for p, k in enumerate(compute_core_numbers(first, second).tolist()) if k
    } == expected
    shells = compute_core_profile(first, second)
    assert bool(shells) == (len(expected) >= 5)
    for shell in shells:
        assert shell.size >= 5
        assert shell.core_size == sum(
            core_number >= shell.min_core for core_number in expected.values()
        )


def test_a_week_is_paired_with_its_total_share_if_most_of_its_days_were_counted():
    start = date(2010, 5, 16)
    counts = {start + timedelta(n): (100 * (n + 1), n) for n in range(3, 17)}
    pairs = pair_periods(counts, [Period(start + timedelta(7 * n), 7, n) for n in range(3)])
    assert [(pair.period.value, pair.sick_share) for pair in pairs] == [
        (0, 18 / 2200),
        (1, 70 / 7700),
    ]


def test_correlation_needs_five_periods_that_vary():
    days = [date(2010, 5, n) for n in range(1, 7)]
    counts = {day: (100, sick) for day, sick in zip(days, [1, 3, 2, 5, 4, 9], strict=True)}
    rising = pair_periods(counts, [Period(day, 1, day.day) for day in days])
    pearson = correlate_pairs(rising).pearson
    assert pearson.value == pytest.approx(np.corrcoef([1, 3, 2, 5, 4, 9], range(6))[0, 1])
    assert pearson.low < pearson.value < pearson.high
    assert correlate_pairs(rising[:4]) is None
    assert correlate_pairs(pair_periods(counts, [Period(day, 1, 7) for day in days])) is None


def test_the_correlation_peaks_at_the_lag_by_which_posts_lead():
    start, sick_counts = date(2010, 5, 1), np.random.default_rng(0).integers(5, 50, 40).tolist()
    counts = {start + timedelta(n): (1000, sick) for n, sick in enumerate(sick_counts)}
    reference = [Period(start + timedelta(n + 3), 1, sick) for n, sick in enumerate(sick_counts)]
    by_lag = correlate_lags(counts, reference, range(-5, 6))
    assert max(by_lag, key=lambda lag: by_lag[lag].pearson.value) == 3
    assert by_lag[3].pearson.value == pytest.approx(1)
