"""The posts that an SEIR epidemic gives, in the simulated city or over recorded check-ins."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from broadstreet_models.arrays import Bools, Floats, Ints
from broadstreet_models.city import districts
from broadstreet_models.city.schedules import HOME, VENUE, Schedules
from broadstreet_models.city.seir import Epidemic, SeirParameters
from broadstreet_models.grid import compute_cells
from broadstreet_models.rules import DAY_S, HOUR_S

_GPS_ERROR_M = 12.0
_POSTING_CONCENTRATION = 4  # of the beta distribution of users' posting probabilities


class PostColumns(NamedTuple):
    """Posts without text or ids, in time order. An unlocated post's point is NaN."""

    user: Ints
    time: Ints
    points: Floats  # a row of latitude and longitude
    sick: Bools

    def select_period(self, start: int, stop: int) -> PostColumns:
        """Return the posts with `start <= time < stop`."""
        rows = slice(*np.searchsorted(self.time, [start, stop]))
        return PostColumns(self.user[rows], self.time[rows], self.points[rows], self.sick[rows])


def simulate_city_days(
    rng: Generator, parameters: SeirParameters, schedules: Schedules, friendships: Ints, days: range
) -> Iterator[PostColumns]:
    """Yield the posts of each of `days`, which count from 1970."""
    user_count, share = len(schedules.household), parameters.posted_share
    epidemic = Epidemic(rng, parameters, user_count, friendships)
    beta_shapes = _POSTING_CONCENTRATION * np.array([share, 1 - share])
    posting_probabilities = rng.beta(beta_shapes[0], beta_shapes[1], user_count)
    for day in days:
        user, time, location, route = schedules.sample_visits(rng, day * DAY_S)
        is_isolating = epidemic.is_isolating(user, time)
        location[is_isolating], route[is_isolating] = schedules.household[user[is_isolating]], HOME
        epidemic.transmit(day * DAY_S, user, time, location * 24 + time // HOUR_S % 24, route)
        is_posted = rng.random(len(user)) < posting_probabilities[user]
        errors_m = np.full(is_posted.sum(), _GPS_ERROR_M)
        points = districts.jitter_points(rng, schedules.points[location[is_posted]], errors_m)
        yield _add_reports(epidemic, day, user[is_posted], time[is_posted], points)


def simulate_checkin_days(
    rng: Generator, parameters: SeirParameters, checkins: PostColumns, friendships: Ints
) -> Iterator[PostColumns]:
    """Yield each day's `checkins` with the sick posts of an epidemic that spreads through them.

    Users are in contact if they are friends, or check in to one 100 m cell on one day. Homes and
    workplaces are unknown, so `route_shares` should give those routes 0. Every check-in is posted.
    """
    user_count = int(max(checkins.user.max(), friendships.max(initial=0))) + 1
    epidemic = Epidemic(rng, parameters, user_count, friendships)
    for day in range(checkins.time[0] // DAY_S, checkins.time[-1] // DAY_S + 1):
        user, time, points, _ = checkins.select_period(day * DAY_S, (day + 1) * DAY_S)
        cells = compute_cells(points[:, 0], points[:, 1], 100)
        epidemic.transmit(day * DAY_S, user, time, cells, np.full(len(user), VENUE))
        yield _add_reports(epidemic, day, user, time, points)


def _add_reports(
    epidemic: Epidemic, day: int, user: Ints, time: Ints, points: Floats
) -> PostColumns:
    """Return the given visits and the day's sick posts, which are unlocated, in time order."""
    reporters, report_times = epidemic.get_reports(day * DAY_S)
    time = np.concatenate([time, report_times])
    points = np.concatenate([points, np.full((len(reporters), 2), np.nan)])
    order = np.argsort(time, kind="stable")
    authors = np.concatenate([user, reporters])
    return PostColumns(authors[order], time[order], points[order], order >= len(user))
