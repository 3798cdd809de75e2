"""A mechanistic SEIR epidemic, which owes nothing to the paper's risk curves."""

from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from broadstreet_models.arrays import Bools, Floats, Ints
from broadstreet_models.rules import DAY_S

_NEVER = np.iinfo(np.int64).max // 2
_GAMMA_SHAPE = 4  # of the distribution of each stage's duration


class SeirParameters(NamedTuple):
    """The disease, and how much of it a feed shows. Durations are means, in days."""

    reproduction_number: float = 1.5  # before immunity, isolation and saturated households
    route_shares: tuple[float, ...] = (0.3, 0.25, 0.3, 0.15)  # home, work, venues, friends
    crowd_exponent: float = 0.8  # a contact's hazard is divided by the crowd size to this power
    latent_days: float = 2.0  # infected, and not yet infectious
    presymptomatic_days: float = 1.0
    symptomatic_days: float = 3.0
    immune_days: float = 150.0
    import_probability: float = 0.0005  # a day, of infection from outside the population
    isolation_share: float = 0.4  # of cases, those that stay at home while symptomatic
    reported_share: float = 0.5  # of cases, those that write a sick post
    report_delay_days: float = 0.3  # from the first symptom
    posted_share: float = 0.45  # of visits, those that are posted

    @classmethod
    def sample(cls, seed: int) -> Self:
        """Return the parameters that `seed` draws from plausible ranges."""
        rng = np.random.default_rng([seed, 2])
        return cls(
            reproduction_number=rng.uniform(1.5, 2.2),
            route_shares=tuple(rng.dirichlet([6, 5, 6, 3]).tolist()),
            crowd_exponent=rng.uniform(0.5, 1),
            latent_days=rng.uniform(1, 3),
            presymptomatic_days=rng.uniform(0.5, 2),
            symptomatic_days=rng.uniform(2, 5),
            immune_days=rng.uniform(60, 300),
            import_probability=rng.uniform(0.0003, 0.001),
            isolation_share=rng.uniform(0.1, 0.6),
            reported_share=rng.uniform(0.4, 0.7),
            report_delay_days=rng.uniform(0.1, 0.6),
            posted_share=rng.uniform(0.3, 0.6),
        )


class Epidemic:
    """Each user's stage of infection, advanced a day at a time. Times are UTC seconds."""

    def __init__(
        self, rng: Generator, parameters: SeirParameters, user_count: int, friendships: Ints
    ) -> None:
        self._rng, self._parameters, self._user_count = rng, parameters, user_count
        self._user, self._friend = np.concatenate([friendships, friendships[:, ::-1]]).T
        self._infectious_from: Ints = np.full(user_count, _NEVER)
        self._onset: Ints = np.full(user_count, _NEVER)
        self._recovery: Ints = np.full(user_count, _NEVER)
        self._report: Ints = np.full(user_count, _NEVER)
        self._immune_until = np.zeros(user_count, np.int64)
        self._isolates = np.zeros(user_count, np.bool_)

    def is_isolating(self, users: Ints, times: Ints) -> Bools:
        is_symptomatic = (self._onset[users] <= times) & (times < self._recovery[users])
        return is_symptomatic & self._isolates[users]

    def get_reports(self, midnight: int) -> tuple[Ints, Ints]:
        """Return the authors and times of the sick posts in the 24 hours from `midnight`."""
        users = np.flatnonzero((midnight <= self._report) & (self._report < midnight + DAY_S))
        return users, self._report[users]

    def transmit(
        self, midnight: int, users: Ints, times: Ints, gatherings: Ints, routes: Ints
    ) -> None:
        """Infect users in the 24 hours from `midnight`, through that day's visits and friendships.

        Visits with one value of `gatherings` are in contact. `routes` indexes `route_shares`.
        """
        parameters = self._parameters
        infectious_days = parameters.presymptomatic_days + parameters.symptomatic_days
        daily_hazards = np.array(parameters.route_shares) / infectious_days
        daily_hazards *= parameters.reproduction_number * self._user_count

        _, gathering, crowd = np.unique(gatherings, return_inverse=True, return_counts=True)
        weights = crowd[gathering] ** -parameters.crowd_exponent
        # Scaled so that each route gives its share of the reproduction number.
        route_totals = np.bincount(routes, weights * (crowd[gathering] - 1))
        weights *= daily_hazards[routes] / np.maximum(route_totals[routes], 1)
        sources = np.bincount(gathering, self._is_infectious(users, times))[gathering]
        hazards = parameters.import_probability + self._sum_by_user(users, weights * sources)
        friend_sources = self._is_infectious(self._friend, midnight + DAY_S // 2)
        friend_hazard = daily_hazards[-1] / max(len(self._friend), 1)
        hazards += friend_hazard * self._sum_by_user(self._user, friend_sources)

        is_infected = self._rng.random(self._user_count) < -np.expm1(-hazards)
        self._infect_users(np.flatnonzero(is_infected & (self._immune_until <= midnight)), midnight)

    def _infect_users(self, users: Ints, midnight: int) -> None:
        rng, parameters, count = self._rng, self._parameters, len(users)

        def sample_durations_s(mean_days: float) -> Ints:
            return rng.gamma(_GAMMA_SHAPE, mean_days * DAY_S / _GAMMA_SHAPE, count).astype(np.int64)

        infection = midnight + rng.integers(DAY_S, size=count)
        # The day's transmission is already decided, so the latent period lasts at least to its end.
        start = np.maximum(infection + sample_durations_s(parameters.latent_days), midnight + DAY_S)
        onset = start + sample_durations_s(parameters.presymptomatic_days)
        recovery = onset + sample_durations_s(parameters.symptomatic_days)
        report = onset + sample_durations_s(parameters.report_delay_days)
        self._infectious_from[users], self._onset[users] = start, onset
        self._recovery[users] = recovery
        self._immune_until[users] = recovery + sample_durations_s(parameters.immune_days)
        self._report[users] = np.where(
            rng.random(count) < parameters.reported_share, report, _NEVER
        )
        self._isolates[users] = rng.random(count) < parameters.isolation_share

    def _is_infectious(self, users: Ints, times: Ints | int) -> Bools:
        return (self._infectious_from[users] <= times) & (times < self._recovery[users])

    def _sum_by_user(self, users: Ints, values: Floats | Bools) -> Floats:
        return np.bincount(users, values, self._user_count).astype(np.float64)
