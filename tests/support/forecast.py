"""Runs the worker's exposure index, snapshots and forecaster in process, with no servers."""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from broadstreet_models.analysis.outcomes import compute_log_loss
from broadstreet_models.census import microaggregate
from broadstreet_models.city import format_user_ids
from broadstreet_models.city.seir_posts import PostColumns
from broadstreet_models.exposure.facts import REPORT, Facts
from broadstreet_models.exposure.index import ExposureIndex
from broadstreet_models.forecast.forecaster import Forecaster
from broadstreet_models.forecast.snapshot import merge_snapshots, take_snapshot
from broadstreet_models.grid import compute_cells
from broadstreet_models.rules import DAY_S, Curves, Rules


class Result(NamedTuple):
    forecasts: list  # a DayForecast for each day
    census: np.ndarray


class Metrics(NamedTuple):
    roc_area: float  # within days
    top_share: float  # of the cases, those among each day's top 5%
    log_loss: float
    expected_over_observed: float


def iter_city_days(city):
    hours = city.hours()
    for _ in range(city.scenario.days):
        parts = [next(hours) for _ in range(24)]
        user, time, lat, lon, sick = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("person", "time", "lat", "lon", "sick")
        )
        yield PostColumns(user, time, np.column_stack([lat, lon]), sick)


def split_days(posts):
    days = range(posts.time[0] // DAY_S, posts.time[-1] // DAY_S + 1)
    return (posts.select_period(day * DAY_S, (day + 1) * DAY_S) for day in days)


def read_gowalla(directory):
    """Return the New York check-ins in `directory`, none of them sick, and the friendships."""
    options = {"delimiter": ",", "skiprows": 1}
    table = np.loadtxt(Path(directory, "gowalla_nyc_checkins.csv.gz"), "U30", **options)
    pairs = np.loadtxt(Path(directory, "gowalla_nyc_friends.csv.gz"), np.int64, **options)
    indexes = np.unique(np.append(table[:, 0].astype(np.int64), pairs), return_inverse=True)[1]
    times = np.strings.rstrip(table[:, 1], "Z").astype("datetime64[s]").astype(np.int64)
    order = np.argsort(times, kind="stable")
    points, sick = table[order, 2:].astype(float), np.zeros(len(table), bool)
    return PostColumns(indexes[order], times[order], points, sick), indexes[len(table) :].reshape(
        -1, 2
    )


def take_snapshots(daily_posts, friendships, first_day):
    """Yield the day after each of `daily_posts`, and the snapshot of its first midnight."""
    for day, index in advance_index(daily_posts, friendships, first_day):
        yield day, take_snapshot(index, day * DAY_S)


def advance_index(daily_posts, friendships, first_day):
    """Yield the day after each of `daily_posts`, and one index, advanced to that day's start."""
    index, post_count = ExposureIndex(Rules(), Curves(), [first_day * DAY_S]), 0
    next_expiry = 0
    pairs = np.concatenate([friendships, friendships[:, ::-1]])
    pairs = pairs[np.argsort(pairs[:, 0])]
    for day, (users, times, points, sick) in enumerate(daily_posts, first_day + 1):
        located = np.flatnonzero(~np.isnan(points[:, 0]))
        rows = np.concatenate([located, np.flatnonzero(sick)])
        cells = np.full(len(rows), REPORT)
        cells[: len(located)] = compute_cells(*points[located].T, 100)
        index.add(Facts(format_user_ids(users[rows]), cells, times[rows], post_count + rows))
        post_count += len(users)
        reporters = np.unique(users[sick])
        bounds = np.searchsorted(pairs[:, 0], [reporters, reporters + 1]).T
        index.set_contacts(
            format_user_ids(reporters), [format_user_ids(pairs[a:b, 1]) for a, b in bounds]
        )
        while index.now < day * DAY_S:
            index.advance(day * DAY_S)
        yield day, index
        if post_count >= next_expiry:
            index.expire(day * DAY_S)
            next_expiry = post_count + 5000


def run_forecaster(snapshots):
    forecaster, forecasts, census = Forecaster(Curves(), 1, 60), [], []
    for day, snapshot in snapshots:
        for forecast, rows in forecaster.close_days({day: merge_snapshots([snapshot])}, day):
            forecasts.append(forecast)
            census.append(rows)
    return Result(forecasts, microaggregate(np.concatenate(census)))


def run_city(city):
    days = iter_city_days(city)
    return run_forecaster(take_snapshots(days, city.friendships, city.scenario.start_day))


def measure_forecasts(forecasts, column, skipped_days=30, *, first_reports_only=False):
    """Return the Metrics of `column`, "forecasts" or "probabilities", after `skipped_days`."""
    rng, totals, reporters = np.random.default_rng(0), np.zeros(7), np.empty(0, np.int64)
    for index, (today, tomorrow) in enumerate(pairwise(forecasts)):
        reporters = np.union1d(reporters, today.previous_reporters)
        is_scored = ~(np.isin(today.rows["digest"], reporters) & first_reports_only)
        predicted = getattr(today, column)[is_scored]
        outcomes = np.isin(today.rows["digest"][is_scored], tomorrow.previous_reporters)
        if index >= skipped_days:
            size, cases = len(outcomes), outcomes.sum()
            top = np.lexsort((rng.random(size), -predicted))[: size // 20]
            totals += (
                rankdata(predicted)[outcomes].sum() - cases * (cases + 1) / 2,
                outcomes[top].sum(),
                compute_log_loss(predicted, outcomes, 1).sum(),
                predicted.sum(),
                cases * (size - cases),
                cases,
                size,
            )
    return Metrics(*(totals[:4] / totals[[4, 5, 6, 5]]).tolist())
