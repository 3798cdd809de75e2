"""Simulated daily counts, for measuring the area alarms."""

import numpy as np

from broadstreet_models.areas.alarms import find_alarms
from broadstreet_models.areas.counts import COUNT, MIN_PEOPLE
from broadstreet_models.areas.ears import HISTORY_DAYS

RATE = 0.01


def simulate_counts(seed, areas, days, mean_sick, factors=1.0, rate_sigma=0.0):
    """COUNT rows for each day. Volume varies from day to day, and one day in thirty is a gap.

    `factors` multiplies each day's rate. `rate_sigma` is the daily deviation of its logarithm.
    """
    rng = np.random.default_rng(seed)
    posts = rng.poisson(mean_sick / RATE * rng.lognormal(-0.03, 0.25, (days, areas)))
    rates = RATE * np.reshape(factors, (-1, 1)) * rng.lognormal(0, rate_sigma, posts.shape)
    counts = np.zeros(posts.shape, COUNT)
    counts["area"], counts["posts"], counts["sick"] = (
        range(areas),
        posts,
        rng.binomial(posts, rates),
    )
    counts["sick_squared"] = counts["sick"]
    counts["sick_shown"] = counts["sick"] >= MIN_PEOPLE
    gaps = rng.random(posts.shape) < 1 / 30
    return [day[~gap] for day, gap in zip(counts, gaps, strict=True)]


def find_alarmed_areas(days, day):
    return {alarm.area for alarm in find_alarms(days[day], days[day - HISTORY_DAYS : day], True)}


def measure_detection_rate(seed, mean_sick, outbreaks=2000, rate_sigma=0.0):
    """Of outbreaks that triple the rate, the share in alarm on their first or second day."""
    days = simulate_counts(
        seed, outbreaks, HISTORY_DAYS + 2, mean_sick, [1] * HISTORY_DAYS + [3, 3], rate_sigma
    )
    return (
        len(find_alarmed_areas(days, HISTORY_DAYS) | find_alarmed_areas(days, HISTORY_DAYS + 1))
        / outbreaks
    )


def measure_false_alarm_rate(seed, mean_sick, areas=2000, tested_days=20, rate_sigma=0.0):
    """With no outbreak, the share of area-days with posts that are in alarm."""
    days = simulate_counts(
        seed, areas, HISTORY_DAYS + tested_days, mean_sick, rate_sigma=rate_sigma
    )
    alarms = sum(len(find_alarmed_areas(days, day)) for day in range(HISTORY_DAYS, len(days)))
    return alarms / sum(map(len, days[HISTORY_DAYS:]))
