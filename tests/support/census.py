"""Censuses whose truth is known, without simulating posts."""

import numpy as np

from broadstreet_models.analysis.outcomes import compute_probabilities
from broadstreet_models.census import CENSUS


def build_census(*rows):
    """Return a census from rows of (day, encounters, sick friends, people, fell sick)."""
    return np.array(
        [
            (day, [x] * 3, n, n, n, 1, 1, 0, [0] * 3, 0, size, cases, size)
            for day, x, n, size, cases in rows
        ],
        CENSUS,
    )


def sample_census(curves, seed=0, people=4000, days=20):
    """Return a row for each person-day, with skewed counts and outcomes drawn from `curves`."""
    rng = np.random.default_rng(seed)
    census = np.zeros(people * days, CENSUS)
    census["day"] = 14_747 + np.arange(len(census)) // people
    for name in ("people", "post_count", "report_ratio", "posts_at_risk"):
        census[name] = 1
    activity = rng.lognormal(sigma=0.6, size=len(census))  # confounds the two counts
    encounters = rng.poisson(activity * rng.gamma(0.5, 7, len(census)))
    sick_friends = rng.poisson(activity * rng.gamma(1, 1.2, len(census)))
    census["encounters"] = encounters[:, None] * [1, 2, 4]
    census["sick_friends"] = census["sick_friends_unmet"] = sick_friends
    census["friends"] = sick_friends + rng.poisson(10, len(census))
    probabilities = compute_probabilities(curves, 1, encounters, sick_friends)
    census["fell_sick"] = rng.random(len(census)) < probabilities
    return census
