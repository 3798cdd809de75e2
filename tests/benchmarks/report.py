"""The report's verdicts where the truth is known: `python -m tests.benchmarks.report [GEO_DIR]`."""

import sys
from collections import Counter

import numpy as np

from broadstreet.cli.common.output import print_table
from broadstreet_models.analysis.curve_fit import fit_curves
from broadstreet_models.census import microaggregate
from broadstreet_models.city import STUDY, City
from broadstreet_models.rules import DAY_S, Curves
from tests.support.forecast import read_gowalla, run_forecaster, split_days, take_snapshots

CITY_SEEDS, COIN_SEEDS = range(100, 105), range(100, 120)
SICK_SHARE = 0.015
TRUTHS = {"the paper's": Curves(), "other": Curves(0.02, 0.03, 0.008, 0.27)}
HEADINGS = ("Truth", "Curve", "Verdicts", "Effects claimed", "Largest error of the exponent")


def fit_city(truth, seed):
    census = City(STUDY._replace(seed=seed, contagion=truth)).census()
    return fit_curves(microaggregate(census), 0, 1)


def fit_coin_flips(checkins, friendships, seed, *, varies_by_user=False):
    """Make each check-in sick at random, with one probability or an exponential one by user."""
    rng = np.random.default_rng(seed)
    factors = rng.exponential(size=checkins.user.max() + 1)[checkins.user] if varies_by_user else 1
    posts = checkins._replace(sick=rng.random(len(checkins.user)) < SICK_SHARE * factors)
    snapshots = take_snapshots(split_days(posts), friendships, int(posts.time[0]) // DAY_S)
    return fit_curves(run_forecaster(snapshots).census, 0, 1)


def summarize_fits(name, fits, truth=None):
    for curve, rate_field in (("encounters", "encounter_rate"), ("sick_friends", "friend_rate")):
        effects = [effect for fit in fits if (effect := getattr(fit, curve, None))]
        verdicts = Counter(effect.verdict for effect in effects)
        verdicts += Counter(insufficient_data=len(fits) - len(effects))
        errors = [
            abs(each.rate.value / getattr(truth, rate_field) - 1) for each in effects if truth
        ]
        claim_count = sum(effect.direction != "none" for effect in effects)
        yield name, curve, str(dict(verdicts)), claim_count, f"{max(errors):.1%}" if errors else ""


def measure_all(directory):
    for name, truth in TRUTHS.items():
        yield from summarize_fits(name, [fit_city(truth, seed) for seed in CITY_SEEDS], truth)
    if directory:
        gowalla = read_gowalla(directory)
        for name, varies in (("coin flips", False), ("a coin for each user", True)):
            fits = [fit_coin_flips(*gowalla, seed, varies_by_user=varies) for seed in COIN_SEEDS]
            yield from summarize_fits(name, fits)


if __name__ == "__main__":
    print_table(HEADINGS, measure_all(sys.argv[1:2] and sys.argv[1]))
