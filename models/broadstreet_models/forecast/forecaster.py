"""Closes one day after another: scores yesterday's forecasts, learns, and forecasts today."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.special import expit

from broadstreet_models.analysis.outcomes import compute_log_loss, compute_probabilities
from broadstreet_models.arrays import Floats, Ints, Records, Strings
from broadstreet_models.census import CENSUS
from broadstreet_models.forecast import history
from broadstreet_models.forecast.contacts import sum_doses
from broadstreet_models.forecast.features import compute_features
from broadstreet_models.forecast.learner import Learner
from broadstreet_models.forecast.prediction import PREDICTION
from broadstreet_models.forecast.snapshot import Snapshot, merge_snapshots
from broadstreet_models.rules import Curves

# The learner has no weight in the forecast before this many cases, or days and person-days.
_MIN_CASES, _MIN_DAYS, _MIN_PERSON_DAYS = 50, 7, 2000
_ADVANTAGE_DECAY = 0.97  # a day
_MIN_ADVANTAGE = 3.0  # nats, at which the learner and the curves have equal weight
_DECIMALS = 6


class Score(msgspec.Struct):
    """Totals over all forecasts with a known outcome, each scored before it was learnt from."""

    day_count: int = 0
    person_days: int = 0
    case_count: int = 0
    forecast_loss: float = 0.0
    curves_loss: float = 0.0

    @property
    def has_enough_outcomes(self) -> bool:
        """Many person-days with few cases suffice too, as they show that the curves are high."""
        has_enough_days = self.day_count >= _MIN_DAYS and self.person_days >= _MIN_PERSON_DAYS
        return has_enough_days or self.case_count >= _MIN_CASES


class Model(msgspec.Struct):
    day: int = -1  # of the latest forecast, since 1970
    learner: Learner = msgspec.field(default_factory=Learner)
    score: Score = msgspec.field(default_factory=Score)
    advantage: float = 0.0  # the curves' log loss less the learner's, decayed


class DayForecast(NamedTuple):
    """Columns with a row for each user who is well and has a visit in the lookback."""

    day: int  # the UTC day that the midnight begins, since 1970
    users: Strings
    rows: Records  # of USER_DAY
    probabilities: Floats  # by the curves
    forecasts: Floats
    previous_reporters: Ints  # the digests of all who wrote a sick post on the day before


@dataclass
class Forecaster:
    """The result depends only on the sequence of snapshots. Both arrays are sorted by digest."""

    curves: Curves
    slack_h: float
    retention_days: float  # for which a user's reports are remembered
    model: Model = field(default_factory=Model)
    histories: Records = field(default_factory=lambda: np.empty(0, history.HISTORY))
    predictions: Records = field(default_factory=lambda: np.empty(0, PREDICTION))

    def close_days(
        self, snapshots: Mapping[int, Snapshot], last_day: int
    ) -> Iterator[tuple[DayForecast, Records]]:
        """Close each day after `model.day` and up to `last_day` that has users or open forecasts.

        `snapshots` has the merged snapshot of the midnight that begins each day with users. Yields
        that day's forecast, and a CENSUS row for each user who was counted a midnight earlier.
        """
        for day in [*sorted(snapshots), last_day + 1]:
            if len(self.predictions) and self.model.day + 1 < day:
                yield self._close_day(self.model.day + 1, merge_snapshots([]))
            if self.model.day < day <= last_day:
                yield self._close_day(day, snapshots[day])

    def remove_users(self, digests: Ints) -> None:
        if len(digests):
            self.histories = self.histories[~np.isin(self.histories["digest"], digests)]
            self.predictions = self.predictions[~np.isin(self.predictions["digest"], digests)]

    def _close_day(self, day: int, snapshot: Snapshot) -> tuple[DayForecast, Records]:
        rows = snapshot.rows
        reporters = rows["digest"][rows["reported_yesterday"]]
        self._learn_outcomes(reporters)
        current, others = history.split_history(self.histories, rows["digest"], day)
        census = self._build_census(day - 2, rows, history.compute_report_ratios(current))

        history.add_yesterday(current, rows, day)
        doses = sum_doses(snapshot.contacts, rows["digest"])
        counts = rows["counts"]
        probabilities = compute_probabilities(self.curves, self.slack_h, counts[:, 0], counts[:, 3])
        has_visit = np.logical_or(*rows["visit_counts"].T)
        selected = np.flatnonzero(has_visit & ~rows["is_sick"])
        self.predictions = np.empty(len(selected), PREDICTION)
        self.predictions["digest"] = rows["digest"][selected]
        forecasts = selected_probabilities = probabilities[selected]
        ratios = history.compute_report_ratios(current)
        features = compute_features(rows, current, doses, probabilities, ratios)
        self.predictions["features"] = features[selected]
        if len(selected):
            forecasts = self._predict(selected_probabilities)

        history.add_expiring_doses(current, rows, doses)
        self.histories = history.merge_history(current, others, day, self.retention_days)
        self.model.day = day
        users = snapshot.users[selected]
        rounded = selected_probabilities.round(_DECIMALS), forecasts.round(_DECIMALS)
        return DayForecast(day, users, rows.take(selected), *rounded, reporters), census

    def _learn_outcomes(self, reporters: Ints) -> None:
        """Score `predictions` against the digests of the day's `reporters`, and then learn."""
        predictions, model, score = self.predictions, self.model, self.model.score
        if not len(predictions):
            return
        outcomes = np.zeros(len(predictions), np.bool_)
        outcomes[history.find_rows(predictions["digest"], reporters)[0]] = True
        forecast_loss, learner_loss, curves_loss = (
            compute_log_loss(predictions[name], outcomes, 1).sum().item()
            for name in ("forecast", "learner", "curves")
        )
        score.day_count += 1
        score.person_days += len(outcomes)
        score.case_count += int(outcomes.sum())
        score.forecast_loss += forecast_loss
        score.curves_loss += curves_loss
        if score.has_enough_outcomes:
            model.advantage = _ADVANTAGE_DECAY * model.advantage + curves_loss - learner_loss
        model.learner.learn_day(predictions["features"], outcomes, seed=model.day)

    def _predict(self, probabilities: Floats) -> Floats:
        """Mix the learner with the curves' `probabilities` by their recent log loss."""
        predictions, model = self.predictions, self.model
        predicted = model.learner.predict(predictions["features"], float(probabilities.mean()))
        weight = expit(model.advantage - _MIN_ADVANTAGE) * model.score.has_enough_outcomes
        forecasts: Floats = weight * predicted + (1 - weight) * probabilities
        predictions["forecast"], predictions["learner"] = forecasts, predicted
        predictions["curves"] = probabilities
        return forecasts

    def _build_census(self, day: int, rows: Records, report_ratios: Floats) -> Records:
        is_counted = rows["in_census"]
        rows = rows.compress(is_counted)
        census = np.zeros(len(rows), CENSUS)
        census["day"], census["people"], census["fell_sick"] = day, 1, rows["fell_sick"]
        counts = rows["census_counts"]
        census["encounters"] = counts[:, :3]
        census["sick_friends"], census["sick_friends_unmet"] = counts[:, 3:].T
        census["friends"], census["post_count"] = rows["friend_count"], rows["census_visit_count"]
        census["posts_at_risk"] = rows["posts_at_risk"]
        census["report_ratio"] = report_ratios[is_counted]
        # A user whose visits arrived after the midnight had no forecast but the curves.
        forecasts = compute_probabilities(self.curves, self.slack_h, counts[:, 0], counts[:, 3])
        indexes, is_found = history.find_rows(self.predictions["digest"], rows["digest"])
        forecasts[is_found] = self.predictions["forecast"][indexes]
        census["forecast"] = forecasts
        return census
