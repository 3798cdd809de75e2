"""The forecast on real servers: its topic, keys and commands, and the analyst's tables."""

import csv
import json
from collections import defaultdict
from datetime import date

import duckdb
import pytest

from broadstreet.store.census import read_census
from broadstreet.store.forecast_state import read_forecaster
from broadstreet_models.city import SEIR, City, SeirParameters
from broadstreet_models.digests import compute_digest
from tests.reference import format_time, parse_time
from tests.support.feeding import parse_json_lines, write_lines
from tests.support.forecast import run_city
from tests.support.servers import wait_until

DAY_S = 86_400
SCENARIO = SEIR.scaled(0.04)._replace(
    days=12, contagion=SeirParameters(3, import_probability=0.08, reported_share=0.9)
)


@pytest.fixture(scope="module")
def city():
    return City(SCENARIO)


@pytest.fixture(scope="module")
def posts(city):
    return [json.loads(record) for hour in city.hours() for record in hour.records(verdicts=True)]


@pytest.fixture(scope="module")
def expected(city):
    """The forecast for each day and user, computed with no servers."""
    days = run_city(city).forecasts[:-1]  # the posts stop short of the last midnight
    assert (days[-1].forecasts != days[-1].probabilities).any()
    return {
        (format_time(day.day * DAY_S)[:10], user): value
        for day in days
        for user, value in zip(day.users, day.forecasts.tolist(), strict=True)
    }


def read_forecasts(deployment):
    events = deployment.read_topic("forecasts")
    assert len({json.dumps(each) for each in events}) == len({each["id"] for each in events})
    return {(event["day"], event["user"]): event["forecast"] for event in events}


def test_forecasts_survive_restarts_and_reach_the_topic_keys_and_commands(
    deploy, city, posts, expected
):
    deployment = deploy(session_seconds=10)
    deployment.produce(city.follow_records(), "follows")
    for part in (posts[: len(posts) * 3 // 4], posts[len(posts) * 3 // 4 :]):
        deployment.produce(part)
        deployment.drain()
    assert read_forecasts(deployment) == expected

    last_day = max(expected)[0]
    events = {e["user"]: e for e in deployment.read_topic("forecasts") if e["day"] == last_day}
    values = {user: event["forecast"] for user, event in events.items()}
    user = max(values, key=values.get)
    assert events[user].keys() == {"schema", "id", "user", "day", "forecast", "baseline"}
    assert events[user]["baseline"] == pytest.approx(sum(values.values()) / len(values), abs=1e-6)
    with deployment.open_store() as store:
        ranking = store.client.zrange(store.format_key("forecast-ranking"), 0, -1, withscores=True)
        assert {name.decode(): score for name, score in ranking} == values
        assert set(store.scan_key_suffixes("forecast")) == values.keys()
        assert 0 < store.client.ttl(store.format_key("forecast", user)) <= DAY_S
    assert json.loads(deployment.run("risk", user, "--json").stdout)["forecast"] == events[user]
    score = deployment.get_status()["forecast"]
    assert score["person_days"] == pytest.approx(len(expected) - len(values), abs=10)
    assert score["log_loss"] < score["curves_log_loss"]

    exported = json.loads(deployment.run("export", user).stdout)["forecast_inputs"]
    assert exported["predictions"]["forecast"] == pytest.approx(values[user], abs=1e-6)

    deployment.run("forget", user)
    with deployment.open_store() as store:
        forecaster = read_forecaster(store)
        assert store.client.zscore(store.format_key("forecast-ranking"), user) is None
        assert set(store.scan_key_suffixes("forecast")) == values.keys() - {user}
    assert len(forecaster.predictions) == len(values) - 1
    assert compute_digest(user) not in forecaster.histories["digest"]


def test_no_forecast_uses_a_post_from_its_own_day_or_later(deployment, city, posts, expected):
    """From the first second of one day on, every post is replaced by a sick one."""
    midnight = (SCENARIO.start_day + SCENARIO.days - 2) * DAY_S
    earlier = [post for post in posts if parse_time(post["time"]) < midnight]
    later = [
        post | {"id": f"later{n}", "time": format_time(midnight + n % 3 * 600), "sick": True}
        for n, post in enumerate(earlier[-400:])
    ]
    deployment.produce(city.follow_records(), "follows")
    deployment.produce(earlier + sorted(later, key=lambda post: post["time"]))
    deployment.drain()
    day = format_time(midnight)[:10]
    assert read_forecasts(deployment) == {key: v for key, v in expected.items() if key[0] <= day}


@pytest.mark.long
def test_three_workers_give_the_same_forecasts_and_census_as_one(deploy, city, posts, expected):
    single, several = deploy(), deploy(prefix="several-forecasters", session_seconds=10)
    single.produce(city.follow_records(), "follows")
    single.produce(posts)
    single.drain()
    for _ in range(3):
        several.start_worker()
    several.produce(city.follow_records(), "follows")
    several.wait_until_drained()
    several.produce(posts)
    several.wait_until_drained(120)
    score = single.get_status()["forecast"]
    wait_until(lambda: several.get_status()["forecast"] == score, 90, "the last day to close")
    assert read_forecasts(several) == expected
    with single.open_store() as first, several.open_store() as second:
        assert read_census(first).tobytes() == read_census(second).tobytes()


@pytest.mark.parametrize("name", ["days.csv", pytest.param("days.parquet", marks=pytest.mark.long)])
def test_replay_saves_person_days_and_findings(cli, tmp_path, city, posts, expected, name):
    (follows := tmp_path / "follows.jsonl").write_bytes(b"\n".join(city.follow_records()))
    table, findings = tmp_path / name, tmp_path / "findings.json"
    options = "--follows", follows, "--person-days", table, "--findings", findings
    cli("replay", write_lines(tmp_path / "posts.jsonl", posts), *options)

    if name.endswith(".csv"):
        rows = list(csv.DictReader(table.read_text().splitlines()))
    else:
        relation = duckdb.read_parquet(str(table))
        rows = [dict(zip(relation.columns, row, strict=True)) for row in relation.fetchall()]
    assert {(str(row["day"]), row["user"]): float(row["forecast"]) for row in rows} == expected
    reports = {(post["time"][:10], post["user"]) for post in posts if post["sick"]}
    visit_counts = defaultdict(int)
    for post in posts:
        visit_counts[date.fromisoformat(post["time"][:10]).toordinal(), post["user"]] += (
            "lat" in post
        )
    for row in rows:
        day, user = date.fromisoformat(str(row["day"])), row["user"]
        assert int(row["reported_sick"]) == ((str(day), user) in reports)
        assert int(row["post_count"]) == sum(
            visit_counts[day.toordinal() - n, user] for n in (1, 2)
        )
    assert json.loads(findings.read_text())["verdicts"].keys() == {"encounters", "sick_friends"}


@pytest.mark.long
def test_sensitivity_prints_a_row_for_each_combination(cli, tmp_path, posts):
    path = write_lines(tmp_path / "posts.jsonl", posts)
    result = cli("sensitivity", path, "--cell-m", "2000", "--sick-days", "1,7", "--json")
    rows = parse_json_lines(result.stdout)
    assert [(row["cell_m"], row["sick_days"], row["slack_hours"]) for row in rows] == [
        (2000, days, hours) for days in (1, 7) for hours in (1, 4, 12)
    ]
    assert len({row["encounter_rate"] for row in rows}) > 3


def test_sensitivity_refuses_a_bad_list(cli, tmp_path):
    result = cli("sensitivity", tmp_path / "posts.jsonl", "--cell-m", "100,big", check=False)
    assert "--cell-m must list numbers" in result.stderr
