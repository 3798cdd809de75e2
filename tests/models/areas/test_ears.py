import json
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from broadstreet_models.areas.ears import HISTORY_DAYS, METHODS, run_ears
from tests.support.outbreaks import measure_detection_rate, measure_false_alarm_rate

FROM_R = json.loads((Path(__file__).parents[2] / "cases/areas/ears.json").read_text("utf-8"))


@pytest.mark.parametrize("case", FROM_R["alarms"], ids=lambda c: f"{c['method']}-{c['min_sigma']}")
def test_at_constant_volume_the_alarms_are_those_of_r(case):
    sick = sliding_window_view(np.array(FROM_R["observed"], float), HISTORY_DAYS + 1)
    alarms, _ = run_ears(sick, np.full_like(sick, 1000), lambda _: case["min_sigma"])
    days = np.flatnonzero(alarms[:, METHODS.index(case["method"])]) + HISTORY_DAYS
    assert days.tolist() == case["days"]


@pytest.mark.parametrize(("gaps", "alarm"), [(0, True), (2, True), (3, False)])
def test_a_baseline_needs_five_days_and_gaps_do_not_lower_it(gaps, alarm):
    sick, posts = np.array([[10.0] * 11 + [40], [10.0] * 12]), np.full((2, 12), 1000.0)
    sick[:, 5 : 5 + gaps] = posts[:, 5 : 5 + gaps] = 0
    alarms, expected = run_ears(sick, posts)
    assert alarms.any(axis=1).tolist() == [alarm, False]
    np.testing.assert_array_equal(expected, 10 if alarm else np.nan)


def test_a_day_that_was_mostly_missed_does_not_mask_an_outbreak():
    sick, posts = np.array([[10.0] * 11 + [30]]), np.full((1, 12), 1000.0)
    sick[0, 6], posts[0, 6] = 1, 20
    assert run_ears(sick, posts).alarms.any()


@pytest.mark.parametrize("mean_sick", [7, 20, 200])
def test_a_tripled_rate_is_flagged_within_two_days_nine_times_in_ten(mean_sick):
    assert np.mean([measure_detection_rate(seed, mean_sick, 500) for seed in range(10)]) >= 0.9


@pytest.mark.parametrize("mean_sick", [0.2, 2, 7, 20, 200])
def test_under_one_quiet_day_in_a_hundred_raises_an_alarm(mean_sick):
    assert np.mean([measure_false_alarm_rate(seed, mean_sick, 200) for seed in range(10)]) < 0.01
