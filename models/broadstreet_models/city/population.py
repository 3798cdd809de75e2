"""Users' homes, posting rates and friendships."""

import numpy as np
from numpy.random import Generator

from broadstreet_models.arrays import Floats, Ints
from broadstreet_models.city import districts
from broadstreet_models.city.scenario import Scenario
from broadstreet_models.city.weighted_sampler import WeightedSampler

_MIN_TAGGER_SHARE = 0.2  # of the users who are not geo-active, those who ever tag a post
_DISTANT_FRIEND_SHARE = 0.3  # of friendships; the rest are among neighbours
_NEIGHBOURHOOD_SIZE = 1.5  # in multiples of the mean number of friends


class Population:
    """Columns with a row for each user. The geo-active come first."""

    def __init__(self, rng: Generator, scenario: Scenario) -> None:
        active, others = scenario.geo_active, scenario.people - scenario.geo_active
        self.district = _sample_home_districts(rng, active, others, scenario.away_share)
        self.homes = districts.sample_points(rng, self.district)
        share = scenario.geo_active_post_share
        activity = [
            share * _sample_lognormal_shares(rng, active, 0.7),
            (1 - share) * _sample_lognormal_shares(rng, others, 1.1),
        ]
        self.authors = WeightedSampler(np.concatenate(activity))
        taggers = max(_MIN_TAGGER_SHARE, scenario.tagging_share)
        tagging = (rng.random(others) < taggers) * (scenario.tagging_share / taggers)
        self.tagging = np.concatenate([np.ones(active), tagging])
        pairs = [
            _sample_friendships(rng, self.district[:active], scenario.geo_active_friendships),
            _sample_friendships(rng, self.district, scenario.other_friendships),
        ]
        self.friendships = np.column_stack(np.divmod(np.union1d(*pairs), 1 << 32))


def _sample_home_districts(rng: Generator, active: int, others: int, away_share: float) -> Ints:
    away = round(others * away_share)
    in_city = WeightedSampler(districts.RESIDENTS * districts.IN_CITY).sample_indexes(
        rng, active + others - away
    )
    elsewhere = WeightedSampler(districts.RESIDENTS * ~districts.IN_CITY).sample_indexes(rng, away)
    return np.concatenate([in_city, elsewhere])


def _sample_lognormal_shares(rng: Generator, count: int, sigma: float) -> Floats:
    """Return `count` log-normal shares that add up to 1."""
    weights = rng.lognormal(sigma=sigma, size=count)
    return np.asarray(weights / weights.sum())


def _sample_friendships(rng: Generator, district: Ints, pair_count: int) -> Ints:
    """Return up to `pair_count` distinct pairs, each packed as lower << 32 | higher.

    Users are ordered on a ring by `district`, and most friendships are short on it. That gives
    triangles, which the friend labels need. Log-normal weights give hubs.
    """
    if not pair_count or len(district) < 2:
        return np.empty(0, np.int64)
    ring = np.argsort(district, kind="stable")
    sampler = WeightedSampler(_sample_lognormal_shares(rng, len(ring), 0.9))
    attempt_count = 2 * pair_count  # some pairs repeat
    quantiles = np.sort(rng.random(attempt_count))
    scale = _NEIGHBOURHOOD_SIZE * (2 * pair_count / len(ring)) / len(ring)
    is_distant = rng.random(attempt_count) < _DISTANT_FRIEND_SHARE
    steps = np.where(
        is_distant, rng.random(attempt_count), rng.laplace(scale=scale, size=attempt_count)
    )
    first, second = (
        ring[sampler.find_indexes(quantiles)],
        ring[sampler.find_indexes((quantiles + steps) % 1)],
    )
    pairs = (np.minimum(first, second) << 32 | np.maximum(first, second))[first != second]
    return rng.permutation(np.unique(pairs))[:pair_count]
