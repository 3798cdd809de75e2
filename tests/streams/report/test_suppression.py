"""Neither the stored census nor any subtraction in the report isolates fewer than five users."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from broadstreet.report.results import analyse_census
from broadstreet.report.summary import to_json
from broadstreet.settings import Settings
from broadstreet_models.census import microaggregate
from broadstreet_models.rules import Curves
from tests.support.census import build_census, sample_census

NO_FRIENDSHIPS = np.empty(0, np.int64), np.empty(0, np.int64)
ROW = st.tuples(
    st.integers(0, 3),
    st.sampled_from([0, 0, 1, 2, 9, 5000]),
    st.integers(0, 4),
    st.sampled_from([1, 1, 1, 2, 4, 60]),
    st.integers(0, 1),
)


@given(st.lists(ROW, max_size=60))
def test_groups_have_five_users_and_preserve_each_days_totals(rows):
    census = build_census(*rows)
    groups = microaggregate(census)
    assert (groups["people"] >= 5).all()
    for day in range(4):
        before, after = (each[each["day"] == day] for each in (census, groups))
        if before["people"].sum() < 5:
            assert len(after) == 0
            continue
        for name in ("people", "fell_sick"):
            assert after[name].sum() == before[name].sum()
        for name in ("encounters", "sick_friends", "sick_friends_unmet", "friends"):
            expected = before["people"] @ before[name]
            assert after["people"] @ after[name] == pytest.approx(expected, rel=1e-5)


def test_groups_do_not_depend_on_the_outcomes():
    census = sample_census(Curves(), people=500, days=2)
    flipped = census.copy()
    flipped["fell_sick"] = 1 - census["fell_sick"]
    fields = ["people", "sick_friends", "friends"]
    assert microaggregate(census)[fields].tolist() == microaggregate(flipped)[fields].tolist()


def test_a_groups_deviation_does_not_determine_its_members_counts():
    first, second = (
        microaggregate(build_census(*[(0, count, count, 1, 0) for count in counts]))
        for counts in ([0, 0, 0, 0, 40], [0, 0, 1, 4, 35])
    )
    assert first["sick_friend_deviation"].tolist() == [16]
    assert first.tobytes() == second.tobytes()


def get_cumulative_counts(rows):
    """Return (person-days, cases, non-cases) below each row's lower bound, and in total."""
    counts = [(row.get("person_days", row.get("people")), row["fell_sick"]) for row in rows]
    return np.cumsum([(0, 0, 0), *((size, sick, size - sick) for size, sick in counts)], axis=0)


def assert_no_small_count(counts):
    assert not ((counts != 0) & (np.abs(counts) < 5)).any(), counts


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.integers(3, 90), st.integers(1, 9))
def test_no_subtraction_in_the_report_gives_a_count_under_five(seed, user_count, day_count):
    rng = np.random.default_rng(seed)
    census = sample_census(Curves(0.06, 0.03, 0.01, 0.2), seed, user_count, day_count)
    # The slacks and the two counts of sick friends differ for a few users only.
    census["encounters"] = census["encounters"][:, :1] + np.cumsum(
        rng.random((len(census), 3)) < 0.02, axis=1
    )
    census["sick_friends"] += rng.random(len(census)) < 0.02
    census["friends"] += 1
    report = to_json(analyse_census(Settings(), microaggregate(census), NO_FRIENDSHIPS, []))
    tables = report["tables"]
    if report["fell_sick"] is None:
        assert not any(tables.values())
        return

    def select(table, column, values):
        return [[row for row in tables[table] if row[column] == value] for value in values]

    by_slack = select("encounters", "slack_hours", (1, 4, 12))
    by_friends = select("friends", "count", ("sick_friends_unmet", "sick_friends", "friends"))
    by_model = select("calibration", "model", {row["model"] for row in tables["calibration"]})
    for rows in (*by_slack, *by_friends, *by_model, tables["incidence"]):
        cumulative = get_cumulative_counts(rows)
        assert cumulative[-1, :2].tolist() == [report["person_days"], report["fell_sick"]]
        assert_no_small_count(np.diff(cumulative, axis=0))
    # A user's count in `smaller` never exceeds that in `larger`, so their ranges are nested.
    for smaller, larger in (*combinations(by_slack, 2), *combinations(by_friends, 2)):
        for outer, outer_counts in zip(smaller, get_cumulative_counts(smaller), strict=False):
            for inner, inner_counts in zip(larger, get_cumulative_counts(larger), strict=False):
                if inner["from"] <= outer["from"]:
                    assert_no_small_count(outer_counts - inner_counts)
