import subprocess
import sys
from itertools import islice

import numpy as np
import pytest

from broadstreet_models.city import DEMO, SEIR, City, SeirParameters
from broadstreet_models.forecast.contacts import CONTACT
from broadstreet_models.forecast.forecaster import Forecaster
from broadstreet_models.forecast.snapshot import USER_DAY, Snapshot, merge_snapshots
from broadstreet_models.rules import Curves
from tests.support.forecast import (
    iter_city_days,
    measure_forecasts,
    run_city,
    run_forecaster,
    take_snapshots,
)

OUTBREAK = SEIR.scaled(0.2)._replace(
    days=45, contagion=SeirParameters(2.4, import_probability=0.002, reported_share=0.9)
)


@pytest.fixture(scope="module")
def snapshots():
    city = City(OUTBREAK)
    return list(take_snapshots(iter_city_days(city), city.friendships, OUTBREAK.start_day))


def test_the_forecast_starts_as_the_curves_and_then_beats_them(snapshots):
    forecasts = run_forecaster(snapshots).forecasts
    for day in forecasts[:5]:
        np.testing.assert_array_equal(day.forecasts, day.probabilities)
    curves, mixed = (measure_forecasts(forecasts, n, 20) for n in ("probabilities", "forecasts"))
    assert mixed.roc_area - 0.5 > 3 * abs(curves.roc_area - 0.5)
    assert mixed.log_loss < 0.95 * curves.log_loss
    assert mixed.expected_over_observed == pytest.approx(1, abs=0.25)


def test_the_forecast_stays_the_curves_where_they_are_true():
    scenario = DEMO.scaled(0.3)._replace(days=25, outbreak=None)
    forecasts = run_city(City(scenario)).forecasts
    curves, mixed = (measure_forecasts(forecasts, n, 8) for n in ("probabilities", "forecasts"))
    assert mixed.log_loss < 1.003 * curves.log_loss
    assert mixed.roc_area > curves.roc_area - 0.02


def test_a_feed_with_few_cases_is_calibrated_before_it_has_fifty():
    """One of 1,000 users reports on every other day, where the curves predict 11 a day."""

    def build_snapshot(day):
        rows = np.zeros(1000, USER_DAY)
        rows["digest"], rows["visit_counts"] = np.arange(len(rows)), 1
        rows["reported_yesterday"][day] = day % 2
        return day, Snapshot(rows["digest"].astype("T"), rows, np.empty(0, CONTACT))

    forecasts = run_forecaster(map(build_snapshot, range(50))).forecasts
    metrics = measure_forecasts(forecasts, "forecasts", 10)
    assert metrics.expected_over_observed == pytest.approx(1, abs=0.25)


def test_learning_imports_no_module():
    script = """
import sys
import numpy as np
from broadstreet_models.forecast.features import FEATURE_COUNT
from broadstreet_models.forecast.learner import Learner
features = np.random.default_rng(0).integers(40, size=(200, FEATURE_COUNT), dtype=np.int8)
learner, modules = Learner(intercept=-9.0), set(sys.modules)
learner.learn_day(features, features[:, 0] > 35, seed=0)
assert learner.weights[0] > 0
assert set(sys.modules) == modules, set(sys.modules) - modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_user_is_dropped_once_inactive_and_their_report_has_expired(snapshots):
    forecaster, first_day = Forecaster(Curves(), 1, retention_days=30), snapshots[20][0]
    snapshot = merge_snapshots([snapshots[20][1]])
    reporters = snapshot.rows["digest"][snapshot.rows["reported_yesterday"]]
    assert len(reporters) > 0
    list(forecaster.close_days({first_day: snapshot}, first_day))
    for age, expected in ((13, snapshot.rows["digest"]), (14, reporters), (30, [])):
        list(forecaster.close_days({first_day + age: merge_snapshots([])}, first_day + age))
        assert forecaster.histories["digest"].tolist() == list(expected)


def test_open_forecasts_are_scored_even_if_no_user_posts_again(snapshots):
    forecaster = Forecaster(Curves(), 1, 60)
    merged = {day: merge_snapshots([snapshot]) for day, snapshot in islice(snapshots, 2)}
    days = [forecast for forecast, _ in forecaster.close_days(merged, max(merged) + 100)]
    assert [each.day for each in days] == [*merged, max(merged) + 1]
    assert forecaster.model.score.person_days == sum(len(each.users) for each in days)
