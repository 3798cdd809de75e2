"""Households, workplaces and venues: where everyone is each day, whether or not they post."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from broadstreet_models.arrays import Floats, Ints
from broadstreet_models.city import districts
from broadstreet_models.city.population import Population
from broadstreet_models.city.scenario import Scenario
from broadstreet_models.city.weighted_sampler import WeightedSampler
from broadstreet_models.rules import DAY_S, HOUR_S

HOME, WORK, VENUE = range(3)

_HOUSEHOLD_SIZE, _WORKPLACE_SIZE = 2.6, 12  # means
_EMPLOYED_SHARE = 0.7
_FAVOURITE_VENUE_COUNT, _FAVOURITE_SHARE = 3, 0.6
# The probabilities of HOME, WORK and VENUE at each UTC hour in which visits are made.
_ROUTE_PROBABILITIES = {
    0: (0.55, 0.0, 0.45),
    3: (0.9, 0.0, 0.1),
    11: (1.0, 0.0, 0.0),
    14: (0.1, 0.85, 0.05),
    17: (0.1, 0.5, 0.4),
    20: (0.1, 0.8, 0.1),
}


class Visits(NamedTuple):
    user: Ints
    time: Ints
    location: Ints  # an index into `Schedules.points`
    route: Ints  # HOME, WORK or VENUE


class Schedules:
    """Assigns each user a household, a workplace and favourite venues."""

    def __init__(self, rng: Generator, scenario: Scenario, population: Population) -> None:
        user_count = scenario.people
        by_district = np.argsort(population.district, kind="stable")
        is_first_member = rng.random(user_count) < 1 / _HOUSEHOLD_SIZE
        is_first_member[0] = True
        self.household = np.empty(user_count, np.int64)
        self.household[by_district] = np.cumsum(is_first_member) - 1
        homes = population.homes[by_district[is_first_member]]

        workplace_count = 1 + round(user_count * _EMPLOYED_SHARE / _WORKPLACE_SIZE)
        workplaces = WeightedSampler(rng.lognormal(size=workplace_count)).sample_indexes(
            rng, user_count
        )
        is_employed = rng.random(user_count) < _EMPLOYED_SHARE
        self._workplace = np.where(is_employed, len(homes) + workplaces, self.household)

        self._first_venue = len(homes) + workplace_count
        self._venues = WeightedSampler(np.arange(1.0, scenario.venues + 2) ** -scenario.venue_skew)
        favourites = self._venues.sample_indexes(rng, user_count * _FAVOURITE_VENUE_COUNT)
        self._favourites = favourites.reshape(user_count, -1)

        district = WeightedSampler(districts.VENUES * districts.IN_CITY).sample_indexes(
            rng, workplace_count + scenario.venues + 1
        )
        self.points: Floats = np.concatenate([homes, districts.sample_points(rng, district)])
        """A row of latitude and longitude for each home, workplace and venue."""

    def sample_visits(self, rng: Generator, midnight: int) -> Visits:
        """Return every user's visits in the 24 hours from `midnight`."""
        user_count = len(self.household)
        user = np.tile(np.arange(user_count), len(_ROUTE_PROBABILITIES))
        hour = np.repeat(list(_ROUTE_PROBABILITIES), user_count)
        route = np.concatenate(
            [rng.choice(3, user_count, p=each) for each in _ROUTE_PROBABILITIES.values()]
        )
        is_weekend = (midnight // DAY_S + 3) % 7 >= 5  # 1970 began on a Thursday
        route[(route == WORK) & (is_weekend | (self._workplace == self.household)[user])] = HOME
        favourite = self._favourites[user, rng.integers(_FAVOURITE_VENUE_COUNT, size=len(user))]
        is_favourite = rng.random(len(user)) < _FAVOURITE_SHARE
        venue = np.where(is_favourite, favourite, self._venues.sample_indexes(rng, len(user)))
        locations = self.household[user], self._workplace[user], self._first_venue + venue
        time = midnight + hour * HOUR_S + rng.integers(1, HOUR_S, len(user))
        return Visits(user, time, np.choose(route, locations), route)
