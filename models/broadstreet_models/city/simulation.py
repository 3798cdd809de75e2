"""Runs a scenario: who falls sick on each day, and the posts that result."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from broadstreet_models.analysis.outcomes import compute_probabilities
from broadstreet_models.arrays import Floats, Ints, Records
from broadstreet_models.census import CENSUS
from broadstreet_models.city import districts
from broadstreet_models.city.ground_truth import GroundTruth, add_outcomes
from broadstreet_models.city.movement import HOURLY_POST_SHARES, Movement
from broadstreet_models.city.population import Population
from broadstreet_models.city.posts import Posts, format_user_ids
from broadstreet_models.city.scenario import Scenario
from broadstreet_models.city.schedules import Schedules
from broadstreet_models.city.seir import SeirParameters
from broadstreet_models.city.seir_posts import PostColumns, simulate_city_days
from broadstreet_models.city.text_generator import TextGenerator
from broadstreet_models.rules import DAY_S, HOUR_S, Curves

_MAX_POSTS_PER_HOUR = 10**8  # keeps the ids of different hours apart


class City:
    """A simulated population. One `scenario` always gives the same users and posts."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        rng = np.random.default_rng([scenario.seed, 0])
        self._population = Population(rng, scenario)
        self._movement = Movement(rng, scenario, self._population)
        self._texts = TextGenerator(scenario.seed)
        self.homes: Floats = self._population.homes
        """A row of latitude and longitude for each person."""
        self.friendships: Ints = self._population.friendships
        """A row for each pair of friends, the lower number first."""

    def follow_records(self) -> list[bytes]:
        """Return the friendships as values for the follows topic."""
        pairs = zip(*map(format_user_ids, self.friendships.T), strict=True)
        return [f'{{"user":"{user}","friend":"{friend}"}}'.encode() for user, friend in pairs]

    def hours(self) -> Iterator[Posts]:
        """Yield every post, an hour at a time. Memory does not grow with the number of days."""
        return self._run_simulation(None)

    def census(self) -> Records:
        """Run the whole simulation, and return a true `CENSUS` row for each person-day."""
        days: list[Records] = []
        for _ in self._run_simulation(days):
            pass
        return np.concatenate([np.empty(0, CENSUS), *days])

    def _run_simulation(self, census: list[Records] | None) -> Iterator[Posts]:
        """Yield each hour's posts, and append each day's rows to `census` if it is a list."""
        scenario = self.scenario
        rng = np.random.default_rng([scenario.seed, 1])
        truth = GroundTruth(scenario.people, self.friendships, scenario.rules)
        if isinstance(scenario.contagion, SeirParameters):
            days = self._simulate_seir_days(rng, scenario.contagion)
        else:
            sick_until = np.zeros(scenario.people, np.int64)
            days = (self._simulate_day(rng, truth, n, sick_until) for n in range(scenario.days))
        for day, hours in enumerate(days, scenario.start_day):
            rows = None if census is None else truth.build_census_rows(day * DAY_S)
            for posts in hours:
                truth.add_posts(posts)
                if rows is not None:
                    add_outcomes(rows, posts)
                yield posts
            if census is not None and rows is not None:
                census.append(rows[rows["people"] > 0])

    def _simulate_day(
        self, rng: Generator, truth: GroundTruth, day: int, sick_until: Ints
    ) -> Iterator[Posts]:
        """Yield the hours of the scenario's `day`, drawing its cases from `truth`'s counts."""
        scenario = self.scenario
        midnight = (scenario.start_day + day) * DAY_S
        draws = rng.random(scenario.people)
        new_cases = np.flatnonzero(draws < self._compute_onset_probabilities(truth, day, midnight))
        onset_hours = rng.choice(24, len(new_cases), p=HOURLY_POST_SHARES)
        for hour in range(24):
            start, onsets = midnight + hour * HOUR_S, new_cases[onset_hours == hour]
            isolating = self._sample_isolating_users(rng, truth, start)
            yield self._generate_hour(rng, start, onsets, sick_until, isolating)
            sick_until[onsets] = start + scenario.rules.sick_s

    def _simulate_seir_days(
        self, rng: Generator, parameters: SeirParameters
    ) -> Iterator[Iterator[Posts]]:
        def split_hours(day: int, columns: PostColumns) -> Iterator[Posts]:
            for start in range(day * DAY_S, (day + 1) * DAY_S, HOUR_S):
                yield self._build_posts(rng, start, columns.select_period(start, start + HOUR_S))

        days = range(self.scenario.start_day, self.scenario.start_day + self.scenario.days)
        schedules = Schedules(rng, self.scenario, self._population)
        daily_posts = simulate_city_days(rng, parameters, schedules, self.friendships, days)
        return map(split_hours, days, daily_posts, strict=True)

    def _compute_onset_probabilities(self, truth: GroundTruth, day: int, midnight: int) -> Floats:
        """Return each user's probability of a first sick post in the 24 hours from `midnight`."""
        scenario = self.scenario
        probabilities = np.full(scenario.people, float(scenario.background))
        has_visit = truth.has_recent_visit(midnight)
        if isinstance(scenario.contagion, Curves):
            slack_s = scenario.rules.slacks_s[0]
            counts = (
                truth.count_encounters(midnight, slack_s)[has_visit],
                truth.count_sick_friends(midnight)[has_visit],
            )
            probabilities[has_visit] = compute_probabilities(
                scenario.contagion, slack_s / HOUR_S, *counts
            )
        else:
            probabilities[has_visit] = scenario.contagion
        if (outbreak := scenario.outbreak) and 0 <= day - outbreak.first_day < outbreak.days:
            distances_m = districts.compute_distances_m(self.homes, outbreak.lat, outbreak.lon)
            probabilities[distances_m <= outbreak.radius_m] *= outbreak.factor
        probabilities[truth.is_sick(midnight)] = 0
        return probabilities

    def _sample_isolating_users(self, rng: Generator, truth: GroundTruth, now: int) -> Ints:
        scenario = self.scenario
        if scenario.caution_share >= 1:
            return np.empty(0, np.int64)
        sick = np.flatnonzero(truth.is_sick(now)[: scenario.geo_active])
        return rng.permutation(sick)[round(scenario.caution_share * scenario.geo_active) :]

    def _generate_hour(
        self, rng: Generator, start: int, onsets: Ints, sick_until: Ints, isolating: Ints
    ) -> Posts:
        population, scenario = self._population, self.scenario
        ordinary_count = rng.poisson(
            scenario.posts_a_day * HOURLY_POST_SHARES[start // HOUR_S % 24]
        )
        person = population.authors.sample_indexes(rng, ordinary_count)
        slots = np.sort(rng.integers(ordinary_count + 1, size=len(onsets)))
        person = np.insert(person, slots, onsets)
        onset = np.insert(np.zeros(ordinary_count, bool), slots, True)
        # No post is dated exactly at midnight, where the census and the forecast differ.
        time = np.sort(rng.integers(start + (start % DAY_S == 0), start + HOUR_S, len(person)))
        complaint = (time < sick_until[person]) & (rng.random(len(time)) < scenario.complaint_share)
        sick = onset | complaint
        located = rng.random(len(person)) < population.tagging[person]
        points = np.full((len(person), 2), np.nan)
        points[located] = self._movement.sample_points(rng, person[located], start)
        at_home = located & (onset | np.isin(person, isolating))
        points[at_home] = self.homes[person[at_home]]
        return self._build_posts(rng, start, PostColumns(person, time, points, sick))

    def _build_posts(self, rng: Generator, hour_start: int, columns: PostColumns) -> Posts:
        users, times, points, sick = columns
        lat, lon = points.T.round(6)
        ids = hour_start // HOUR_S * _MAX_POSTS_PER_HOUR + np.arange(len(users))
        text = self._texts.generate_texts(rng, self._population.district[users], sick)
        return Posts(ids, users, times, text, lat, lon, sick)
