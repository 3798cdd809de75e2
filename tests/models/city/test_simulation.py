import json
from collections import Counter

import numpy as np
import pytest

from broadstreet_models.analysis.outcomes import compute_probabilities
from broadstreet_models.city import (
    DEMO,
    HARD,
    PAPER,
    SEIR,
    City,
    Outbreak,
    SeirParameters,
    format_user_ids,
)
from broadstreet_models.city.districts import LOCAL_WORDS, compute_distances_m
from broadstreet_models.grid import compute_cells
from broadstreet_models.rules import DAY_S, Curves
from tests.reference import Reference, parse_time

SMALL_CITY = DEMO.scaled(0.05)._replace(days=6, venues=6, contagion=Curves(0.06, 0.02, 0.01, 0.3))


def generate_posts(city, verdicts=True):
    return [json.loads(record) for hour in city.hours() for record in hour.records(verdicts)]


def join_column(hours, name):
    return np.concatenate([getattr(hour, name) for hour in hours])


@pytest.fixture(scope="module")
def demo():
    city = City(DEMO)
    return city, list(city.hours())


def test_a_seed_gives_the_same_city_every_time_and_another_seed_does_not():
    city = City(SMALL_CITY)
    posts = generate_posts(city)
    assert posts == generate_posts(city) == generate_posts(City(SMALL_CITY))
    assert posts != generate_posts(City(SMALL_CITY._replace(seed=1)))


def test_records_say_what_the_columns_do_in_time_order():
    city = City(SMALL_CITY)
    hours, posts = list(city.hours()), generate_posts(city)
    times = [parse_time(post["time"]) for post in posts]
    assert times == sorted(times) == join_column(hours, "time").tolist()
    assert len({post["id"] for post in posts}) == len(posts)
    assert [post["user"] for post in posts] == format_user_ids(join_column(hours, "person"))
    assert [post["sick"] for post in posts] == join_column(hours, "sick").tolist()
    for name in ("lat", "lon"):
        np.testing.assert_array_equal(
            [p.get(name, np.nan) for p in posts], join_column(hours, name)
        )
    assert not any("sick" in post for post in generate_posts(city, verdicts=False))


@pytest.mark.parametrize("seed", range(3))
def test_the_true_census_equals_the_slow_reference(seed):
    city = City(SMALL_CITY._replace(seed=seed, tagging_share=0.1))
    follows = [tuple(json.loads(record).values()) for record in city.follow_records()]
    reference, expected = Reference(generate_posts(city), follows), Counter()
    default_risk = {"level": "none", "encounters": dict.fromkeys("abc", 0)}
    for day in range(SMALL_CITY.start_day, SMALL_CITY.start_day + SMALL_CITY.days - 1):
        now = (day + 1) * DAY_S
        state = reference.compute_state(now)
        for user in {user for user, _, time in reference.visits if now - DAY_S < time <= now}:
            risk = state.get(user, default_risk)
            if risk["level"] != "sick":
                friends = risk.get("sick_friends", 0), risk.get("sick_friends_unmet", 0)
                key = (day, *risk["encounters"].values(), *friends, len(reference.friends[user]))
                expected[key, "people"] += 1
                expected[key, "fell"] += any(
                    now < s <= now + DAY_S for s in reference.reports[user]
                )

    actual = Counter()
    for row in city.census():
        friends = row["sick_friends"], row["sick_friends_unmet"], row["friends"]
        key = tuple(map(int, (row["day"], *row["encounters"], *friends)))
        actual[key, "people"] += row["people"]
        actual[key, "fell"] += row["fell_sick"]
    assert actual == expected
    assert any(key[1] > 5 for key, _ in actual)
    assert any(key[4] > key[5] for key, _ in actual)


def test_people_fall_sick_as_often_as_the_curves_say():
    curves = Curves(0.03, 0.04, 0.01, 0.3)
    census = City(DEMO._replace(days=8, contagion=curves)).census()
    probabilities = compute_probabilities(
        curves, 1, census["encounters"][:, 0], census["sick_friends"]
    )
    for rows in (probabilities < 0.04, probabilities >= 0.04):
        expected = probabilities[rows].sum()
        assert census["fell_sick"][rows].sum() == pytest.approx(expected, abs=3.5 * expected**0.5)


def test_an_outbreak_multiplies_the_probability_in_its_area_on_its_days():
    outbreak = Outbreak(40.7143, -73.957, 3000, first_day=3, days=1, factor=5)
    city = City(DEMO._replace(days=5, contagion=0.03, complaint_share=0, outbreak=outbreak))
    hours = list(city.hours())
    sick = join_column(hours, "sick")
    day = join_column(hours, "time")[sick] // DAY_S - DEMO.start_day
    inside = (
        compute_distances_m(city.homes, *outbreak[:2])[join_column(hours, "person")[sick]] <= 3000
    )
    within, beyond = np.bincount(day[inside]), np.bincount(day[~inside])
    assert within[3] / within[[1, 2, 4]].mean() == pytest.approx(5, rel=0.35)
    assert beyond[3] / beyond[[1, 2, 4]].mean() == pytest.approx(1, rel=0.35)


def test_the_demo_reaches_every_level_early_and_never_saturates(demo):
    city, _ = demo
    census = city.census()
    early = census[census["day"] < DEMO.start_day + 3]
    probabilities = compute_probabilities(
        Curves(), 1, early["encounters"][:, 0], early["sick_friends"]
    )
    assert np.histogram(probabilities, [0, 0.0111, 0.022, 0.1, 1])[0].all()
    well = np.bincount(census["day"] - DEMO.start_day, census["people"])
    assert well.min() > 0.75 * DEMO.geo_active


def test_friends_are_near_and_far_and_posts_name_their_authors_district(demo):
    city, hours = demo
    one, other = city.homes[city.friendships.T]
    assert 0.02 < (np.abs(one - other).max(axis=1) > 0.5).mean() < 0.5
    assert (city.friendships[:, 0] < city.friendships[:, 1]).all()
    assert len(np.unique(city.friendships, axis=0)) == len(city.friendships)

    assert any("mccarren" in words for words in LOCAL_WORDS)
    is_naming = np.array(["mccarren" in text for hour in hours for text in hour.text])
    near = compute_distances_m(city.homes, 40.7143, -73.957)[join_column(hours, "person")] < 1000
    assert is_naming[near].mean() > 10 * is_naming[~near].mean()


def test_the_papers_mix_has_the_papers_proportions():
    city = City(PAPER.scaled(0.2)._replace(days=5))
    hours = list(city.hours())[24:]
    assert np.isfinite(join_column(hours, "lat")).mean() == pytest.approx(0.28, abs=0.02)
    assert join_column(hours, "sick").mean() == pytest.approx(0.001, rel=0.25)
    assert len(city.friendships) == city.scenario.geo_active_friendships


def test_the_hard_mix_is_located_skewed_and_often_sick():
    hours = list(City(HARD.scaled(0.05)).hours())
    cells = compute_cells(join_column(hours, "lat"), join_column(hours, "lon"), 100)
    assert np.isfinite(join_column(hours, "lat")).all()
    assert np.unique(cells, return_counts=True)[1].max() > 0.02 * len(cells)
    assert join_column(hours, "sick").mean() == pytest.approx(0.05, abs=0.005)


def test_a_city_too_small_to_post_every_hour_still_runs():
    city = City(DEMO._replace(people=2, geo_active=1, posts_a_day=5, days=3, venues=0))
    assert 0 < len(generate_posts(city)) < 40
    assert city.census()["people"].sum() <= 2


def test_an_seir_epidemic_grows_through_contact_and_ends_through_immunity():
    def count_reports(**changes):
        parameters = SeirParameters(3, import_probability=0.002, immune_days=1e4)._replace(
            **changes
        )
        hours = list(City(SEIR.scaled(0.1)._replace(days=60, contagion=parameters)).hours())
        reporters = join_column(hours, "person")[join_column(hours, "sick")]
        assert len(set(reporters)) == len(reporters)
        assert np.isfinite(join_column(hours, "lat")).sum() / (500 * 60 * 6) == pytest.approx(
            parameters.posted_share, rel=0.1
        )
        return np.array([hour.sick.sum() for hour in hours]).reshape(3, -1).sum(axis=1)

    by_period = count_reports()
    assert 3 * count_reports(reproduction_number=0).sum() < by_period.sum() < 0.6 * 500
    assert by_period[-1] < by_period.max() / 3
