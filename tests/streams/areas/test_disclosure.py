"""No output, and no difference between outputs, describes one to four people."""

import csv
import json
import random
import re
from collections import defaultdict
from itertools import combinations

import pytest
from typer.testing import CliRunner

from broadstreet.cli.areas import commands
from broadstreet.report.results import analyse_store
from broadstreet_models.rules import DAY_S, HOUR_S
from tests.support.areas import (
    NO_POINT,
    NOON,
    DirectAggregator,
    aggregate_posts,
    make_baseline_posts,
    make_posts,
)
from tests.support.servers import build_environment
from tests.support.web import fetch_path, run_server

POINTS = [(40.5 + 0.1 * index, -74.0) for index in range(7)]


def generate_day(rng, day_index):
    """Generate groups of every size near the threshold, with repeat posters and travellers."""
    users = [f"u{index}" for index in range(rng.choice([1, 4, 6, 12, 60]))]
    sick_users = set(rng.sample(users, min(len(users), rng.choice([0, 1, 4, 6, 30]))))
    return [
        make_posts(1, at=point, time=NOON + day_index * DAY_S + rng.randrange(2) * HOUR_S)[0]
        | {"user": user, "sick": user in sick_users and rng.random() < 0.9}
        for point in rng.sample([*POINTS, NO_POINT], rng.choice([1, 2, 3, 8]))
        for user in rng.sample(users, min(len(users), rng.choice([1, 1, 2, 4, 5, 20])))
        for _ in range(rng.choice([1, 1, 1, 6]))
    ]


def count_authors(posts):
    return len({post["user"] for post in posts})


def get_json(url, path):
    return json.loads(fetch_path(url, path).body)


def run_areas(settings, *args):
    return CliRunner().invoke(commands, args, env=build_environment(settings)).stdout.splitlines()


def check_day(posts, total, areas):
    """Check that each count, and `total` less `areas`, is 0 or counts five people's posts."""

    def get_posts_in(area, candidates):
        return [post for post in candidates if abs(post["at"][0] - area["lat"]) < 0.01]

    listed = [post for area in areas for post in get_posts_in(area, posts)]
    counted = posts if total["posts"] == len(posts) else listed
    for field in ("posts", "sick"):
        remainder = [post for post in counted if field == "posts" or post["sick"]]
        published = [area for area in areas if area[field] is not None]
        for area in published:
            group = get_posts_in(area, remainder)
            assert (area[field], count_authors(group) >= 5) == (len(group), True)
            remainder = [post for post in remainder if post not in group]
        if difference := (total[field] or 0) - sum(area[field] for area in published):
            assert (difference, count_authors(remainder) >= 5) == (len(remainder), True)
        elif field == "sick":
            assert count_authors(remainder) < 5, "a large group is missing"
    assert count_authors(post for post in posts if post not in counted) < 9


@pytest.mark.parametrize("seed", range(2))
def test_no_subtraction_across_outputs_reveals_a_small_group(store, seed):
    rng, settings = random.Random(seed), store.settings
    days = [generate_day(rng, day_index) for day_index in range(150)]
    events = aggregate_posts(
        DirectAggregator(settings, store), [post for posts in days for post in posts]
    )
    totals = list(map(json.loads, run_areas(settings, "--totals", "--json")))
    areas = defaultdict(list)
    for area in map(json.loads, run_areas(settings, "--json")):
        areas[area["day"]].append(area)
    for posts, total in zip(days, totals, strict=True):
        check_day(posts, total, areas[total["day"]])

    # Every other output repeats those counts, or rounds to fives.
    def get_counts(records):
        fields = ("day", "area", "posts", "sick")
        return {tuple(str(record[field] or "") for field in fields) for record in records}

    expected = get_counts(area for day_areas in areas.values() for area in day_areas)
    features = json.loads("".join(run_areas(settings, "--format", "geojson")))["features"]
    assert get_counts(feature["properties"] for feature in features) == expected
    assert get_counts(csv.DictReader(run_areas(settings, "--format", "csv"))) == expected
    assert get_counts(json.loads(value) for _, value in events) <= expected
    assert [
        (str(row.day), row.post_count, row.sick_count) for row in analyse_store(store).prevalence
    ] == [tuple(total.values()) for total in totals if total["sick"] is not None]
    with run_server(settings) as url:
        served = get_json(url, "/api/days")
        assert [{field: day[field] for field in totals[0]} for day in served] == totals
        assert get_counts(get_json(url, "/api/alarms")) <= expected
        for total in totals[-7:]:
            assert get_counts(get_json(url, f"/api/areas?day={total['day']}")) <= expected
            hours = get_json(url, f"/api/hours?day={total['day']}")
            assert all(hour["posts"] % 5 == (hour["sick"] or 0) % 5 == 0 for hour in hours)


def test_a_listed_alarm_has_the_current_counts_after_the_excess_has_passed(store):
    aggregator = DirectAggregator(store.settings, store)
    assert aggregate_posts(aggregator, make_baseline_posts(10) + make_posts(100, 25))
    assert not aggregate_posts(aggregator, make_posts(400, 1, name="v"))
    with run_server(store.settings) as url:
        (alarm,), (area,) = get_json(url, "/api/alarms"), get_json(url, "/api/areas")
    assert (alarm["posts"], alarm["sick"]) == (area["posts"], area["sick"]) == (500, 26)


def poll_counts(url):
    """Return each exact count of NOON's day, by the point or total that it counts and its field."""
    total = next(day for day in get_json(url, "/api/days") if day["day"] == "2010-05-18")
    records = {round(area["lat"], 1): area for area in get_json(url, "/api/areas?day=2010-05-18")}
    for alarm in get_json(url, "/api/alarms"):
        area = records[round(alarm["lat"], 1)]
        assert (alarm["posts"], alarm["sick"]) == (area["posts"], area["sick"])
    return {
        (name, field): record[field]
        for name, record in (records | {"total": total}).items()
        for field in ("posts", "sick")
        if record[field] is not None
    }


def test_successive_responses_of_any_workers_differ_by_no_small_group(any_store):
    rng, settings = random.Random(0), any_store.settings
    aggregator = DirectAggregator(settings, any_store)
    aggregate_posts(aggregator, make_baseline_posts(9, POINTS[0]))
    posts, responses = [], []
    with run_server(settings) as first_url, run_server(settings.replace(http="127.0.0.1:0")) as url:
        for _ in range(90):
            number, point = rng.randrange(60), rng.choice([*POINTS[:2], POINTS[0], NO_POINT])
            new_posts = [
                post | {"user": f"u{number}", "sick": number % 3 > 0}
                for post in make_posts(rng.choice([1, 1, 6]), at=point)
            ]
            posts += new_posts
            aggregate_posts(aggregator, new_posts)
            responses.append(poll_counts(rng.choice([first_url, url])))
        aggregator.roll_up(NOON + 3 * DAY_S, list)  # closes the day
        responses.append(poll_counts(url))
        assert get_json(url, "/api/alarms")

    for earlier, later in combinations(responses, 2):
        for name, field in earlier.keys() & later.keys():
            assert not 0 < abs(later[name, field] - earlier[name, field]) < 5
    for lat, _ in POINTS[:2]:
        for field in ("posts", "sick"):
            group = [p for p in posts if p["at"][0] == lat and (field == "posts" or p["sick"])]
            counts = sorted({response.get((lat, field), 0) for response in responses})
            assert all(count_authors(group[a:b]) >= 5 for a, b in combinations(counts, 2))
            assert count_authors(group[counts[-1] :]) < 8
    assert len({response.get((POINTS[0][0], "sick")) for response in responses}) > 2


def test_one_more_person_changes_no_response_even_once_the_day_has_closed(store):
    aggregator = DirectAggregator(store.settings, store)
    aggregate_posts(aggregator, make_baseline_posts(10) + make_posts(102, 27))
    paths = ["days?", "areas?", "areas.csv?", "areas.geojson?", "hours?", "alarms?"]
    paths += [
        "days?syndrome=unspecified",
        "areas?syndrome=unspecified",
        "series?area=40.761N+73.987W",
    ]
    with run_server(store.settings) as url:

        def fetch_bodies():
            bodies = [fetch_path(url, f"/api/{path}").body for path in paths]
            return [re.sub(rb',"hourly":\w+', b"", body) for body in bodies]  # older hours expire

        expected = fetch_bodies()
        for now in (NOON, NOON + 3 * DAY_S):
            repeated = [post | {"user": "ana"} for post in make_posts(3, 3)]
            aggregate_posts(aggregator, repeated, now)
            assert fetch_bodies() == expected
    assert json.loads(run_areas(store.settings, "--json")[-1])["sick"] == 33
    fields = store.client.hkeys(store.format_key("areas", f"{{{NOON // DAY_S}}}:counts"))
    assert not any(field.endswith(b"groups") for field in fields)
