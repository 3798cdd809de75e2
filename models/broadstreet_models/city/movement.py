"""When people post, and where they are at the time."""

import numpy as np
from numpy.random import Generator

from broadstreet_models.arrays import Floats, Ints
from broadstreet_models.city import districts
from broadstreet_models.city.population import Population
from broadstreet_models.city.scenario import Scenario
from broadstreet_models.city.weighted_sampler import WeightedSampler
from broadstreet_models.rules import DAY_S, HOUR_S

_UTC_OFFSET_H = -4  # New York in summer
_LOCAL_HOUR_WEIGHTS = (
    *(8, 5, 3, 2, 1, 2, 4, 7, 9, 10, 11, 12),
    *(13, 13, 12, 12, 12, 13, 14, 15, 15, 15, 14, 11),
)
HOURLY_POST_SHARES: Floats = np.roll(_LOCAL_HOUR_WEIGHTS, -_UTC_OFFSET_H) / sum(_LOCAL_HOUR_WEIGHTS)
"""The share of a day's posts written in each UTC hour."""

_HOME, _WORK, _NEARBY, _ANYWHERE, _ON_THE_WAY = range(5)
_NIGHT = (0.80, 0.02, 0.07, 0.08, 0.03)
_OFFICE_HOURS = (0.17, 0.43, 0.08, 0.20, 0.12)
_FREE_TIME = (0.33, 0.04, 0.21, 0.30, 0.12)
_GPS_ERROR_M = 12.0


class Movement:
    """Venues, each user's workplace among them, and the locations of posts by time of day."""

    def __init__(self, rng: Generator, scenario: Scenario, population: Population) -> None:
        self._population, self._roaming_m = population, scenario.roaming_m
        all_districts = np.arange(len(districts.VENUES))
        sampled = WeightedSampler(districts.VENUES).sample_indexes(rng, scenario.venues)
        by_rank = np.concatenate([sampled, all_districts])  # so that every district has a venue
        ranks = np.argsort(by_rank, kind="stable")
        district = by_rank[ranks]
        self._venues = districts.sample_points(rng, district)
        self._popularity = WeightedSampler((ranks + 1.0) ** -scenario.venue_skew)
        edges = self._popularity.edges[
            np.searchsorted(district, [*all_districts, len(all_districts)])
        ]
        # Each district's range of quantiles, and its town's. The city's districts come first.
        self._district_ranges = np.column_stack([edges[:-1], edges[1:]])
        city = (0, edges[districts.IN_CITY.sum()])
        self._town_ranges = np.where(districts.IN_CITY[:, None], city, self._district_ranges)
        self._work = self._sample_venues(rng, self._town_ranges[population.district])

    def sample_points(self, rng: Generator, people: Ints, hour_start: int) -> Floats:
        """Return a row of latitude and longitude for a post by each of `people` in that hour."""
        kind = rng.choice(5, len(people), p=_get_location_probabilities(hour_start))
        points = self._population.homes[people]
        for venue_kind, quantile_ranges in (
            (_NEARBY, self._district_ranges),
            (_ANYWHERE, self._town_ranges),
        ):
            district = self._population.district[people[kind == venue_kind]]
            points[kind == venue_kind] = self._venues[
                self._sample_venues(rng, quantile_ranges[district])
            ]
        work = self._venues[self._work[people]]
        progress = np.where(kind == _ON_THE_WAY, rng.random(len(people)) ** 3, kind == _WORK)
        points += progress[:, None] * (work - points)
        spread_m = np.where(kind == _ON_THE_WAY, self._roaming_m, _GPS_ERROR_M)
        return districts.jitter_points(rng, points, spread_m)

    def _sample_venues(self, rng: Generator, quantile_ranges: Floats) -> Ints:
        return self._popularity.find_indexes(
            rng.uniform(quantile_ranges[:, 0], quantile_ranges[:, 1])
        )


def _get_location_probabilities(hour_start: int) -> tuple[float, ...]:
    day, second = divmod(hour_start + _UTC_OFFSET_H * HOUR_S, DAY_S)
    hour, weekday = second // HOUR_S, (day + 3) % 7  # 1970 began on a Thursday
    if hour < 8:
        return _NIGHT
    return _OFFICE_HOURS if weekday < 5 and hour < 18 else _FREE_TIME
