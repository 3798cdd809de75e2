"""The rules, from posts to risk events, on real Kafka and real Redis."""

import asyncio
import csv
import gzip
import json
import random
from itertools import count
from pathlib import Path

import pytest

from broadstreet.areas import read_daily_totals
from broadstreet.kafka import clients
from broadstreet.worker import stages
from tests.reference import HOUR, Reference, derive_state, parse_time
from tests.support.post_generators import PARK, generate_dense_dataset, make_post
from tests.support.servers import wait_until

CASES = sorted((Path(__file__).parents[1] / "cases" / "risk").glob("*.jsonl"))


def read_expected_state(case):
    return json.loads(case.with_suffix(".expected.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_worked_case_produced_unchanged(deployment, case):
    if (follows := case.with_suffix(".follows.csv")).exists():
        deployment.produce(list(csv.DictReader(follows.read_text().splitlines())), "follows")
    deployment.produce(case.read_bytes().splitlines())
    deployment.drain()
    assert deployment.get_state() == read_expected_state(case)


@pytest.mark.parametrize("seed", range(6))
def test_order_duplicates_batch_size_and_partitioning_change_nothing(deploy, monkeypatch, seed):
    rng = random.Random(seed)
    posts, friends = generate_dense_dataset(seed % 2)
    deployment = deploy(partitions=[1, 3, 8][seed % 3])
    monkeypatch.setattr(stages, "_MAX_BATCH_LIMIT", [1, 7, 10_000][seed // 2])
    arrivals = posts + rng.choices(posts, k=100)
    arrivals.sort(key=lambda each: parse_time(each["time"]) + rng.uniform(0, 24 * HOUR))
    deployment.produce_friendships(friends)
    deployment.produce(arrivals, partition=lambda _: int(rng.expovariate(0.4)), max_batch_size=200)
    deployment.drain()
    deployment.assert_matches_reference(posts, friends)
    assert deployment.read_topic("rejects") == []


def test_catching_up_skips_no_hour(deployment):
    posts, friends = generate_dense_dataset(3, days=6)
    deployment.produce_friendships(friends)
    deployment.produce(posts)
    deployment.drain()
    deployment.assert_matches_reference(posts, friends, hourly=True)


@pytest.mark.long
def test_gowalla_new_york_while_the_worker_runs(deploy, shared_data):
    def read_rows(name):
        with gzip.open(shared_data / "geo" / f"gowalla_nyc_{name}.csv.gz", "rt") as file:
            return list(csv.DictReader(file))

    rng = random.Random(2010)
    friends = [(row["user"], row["friend"]) for row in read_rows("friends")]
    posts = [
        row | {"lat": float(row["lat"]), "lon": float(row["lon"]), "sick": rng.random() < 0.03}
        for row in sorted(read_rows("checkins"), key=lambda row: row["time"])
    ]
    deployment = deploy(partitions=8, idle_seconds=2, session_seconds=10)
    deployment.start_worker()
    deployment.produce_friendships(friends)
    deployment.produce(posts, partition=lambda number: int(posts[number]["user"]))
    deployment.wait_until_drained(120)

    assert deployment.get_status()["rejects"] == {}
    reference, events = Reference(posts, friends), deployment.read_topic("risk")
    assert deployment.get_state() == reference.compute_state() != {}
    for hour in rng.sample(range(reference.newest // HOUR - 7000, reference.newest // HOUR), 25):
        assert derive_state(events, hour * HOUR) == reference.compute_state(hour * HOUR)


def test_a_live_day_from_raised_to_cleared_alert(deployment):
    deployment.start_worker()
    watcher = deployment.start("watch", "--json")
    watcher.wait_for("Watching")

    deployment.produce([make_post(1, "ana", 0, sick=True), make_post(2, "ben", 600)])
    watcher.wait_for('"raised"')
    alert = json.loads(watcher.stdout)
    assert alert.pop("kind") == "raised"
    assert alert.items() <= json.loads(deployment.run("risk", "ben", "--json").stdout).items()
    assert alert | {"id": ""} == {
        "schema": 1,
        "id": "",
        "user": "ben",
        "as_of": "2010-05-18T00:10:00Z",
        "level": "exposed",
        "probability": 0.011622,
        "encounters": {"1h": 1, "4h": 1, "12h": 1},
        "sick_friends": 0,
        "sick_friends_unmet": 0,
    }
    assert "exposed" in deployment.run("risk").stdout

    # Ben posts nothing more, and his risk falls all the same.
    deployment.produce([make_post(3, "cat", 30 * HOUR, at=PARK)])
    watcher.wait_for('"cleared"')
    assert json.loads(watcher.stdout.splitlines()[-1])["as_of"] == "2010-05-19T01:00:00Z"
    deployment.wait_until_drained()
    assert list(deployment.get_state()) == ["ana"]
    assert json.loads(deployment.run("risk", "ben", "--json").stdout)["level"] == "none"
    assert "2010-05-19T06:00:00Z" in deployment.run("status").stdout
    watcher.signal()
    assert watcher.wait() == 0


def test_an_episode_gets_an_alert_for_each_new_highest_level(deployment):
    posts = [make_post(1, "ben", 0)]
    for hour, sick_visitor_count in enumerate([1, 13, 2, 41]):
        point = {"lat": 41 + hour / 10, "lon": -74}
        posts.append(make_post(len(posts) + 1, "ben", hour * HOUR + 1, at=point))
        for _ in range(sick_visitor_count):
            number = len(posts) + 1
            posts.append(make_post(number, f"v{number}", hour * HOUR + 1, sick=True, at=point))
    posts.append(make_post(99, "ben", 5 * HOUR, sick=True, at={}))
    deployment.produce(posts)
    deployment.drain()
    assert [(alert["kind"], alert["level"]) for alert in deployment.read_topic("alerts")] == [
        ("raised", "exposed"),
        ("raised", "elevated"),
        ("raised", "high"),
        ("cleared", "sick"),
    ]


def test_follows_count_only_while_they_are_mutual(deployment):
    deployment.start_worker()
    deployment.produce([make_post(1, "ana", sick=True, at={}), make_post(2, "cat", 1, at={})])

    def count_sick_friends_after(*follows):
        deployment.produce(follows, "follows")
        deployment.wait_until_drained()
        return deployment.get_state().get("ben", {}).get("sick_friends", 0)

    assert count_sick_friends_after({"follower": "ben", "followee": "ana"}) == 0
    assert count_sick_friends_after({"follower": "ana", "followee": "ben"}) == 1
    assert count_sick_friends_after({"follower": "ben", "followee": "ana", "active": False}) == 0
    assert count_sick_friends_after({"user": "ben", "friend": "ana"}) == 1
    alerts = deployment.read_topic("alerts")
    assert [alert["kind"] for alert in alerts] == ["raised", "cleared", "raised"]
    assert len({alert["id"] for alert in alerts}) == 3


def test_raw_tweets_are_classified_and_bad_records_stop_nothing(deployment):
    point = {"type": "Point", "coordinates": [-73.9855, 40.758]}
    v1 = {"id_str": "1", "created_at": "Tue May 18 14:05:00 +0000 2010", "user": {"id_str": "7"}}
    v1 |= {"text": "home sick with the flu, fever and a sore throat", "coordinates": point}
    v2 = {"id": "2", "author_id": "8", "created_at": "2010-05-18T14:20:00.000Z"}
    v2 |= {"text": "lovely day in the square", "geo": {"coordinates": point}}
    deployment.produce([b"{secret", v1, {"user": "9", "text": "secret"}, {"data": v2}], partition=1)
    deployment.drain()
    assert {user: risk["level"] for user, risk in deployment.get_state().items()} == {
        "7": "sick",
        "8": "exposed",
    }
    rejects = deployment.read_topic("rejects")
    topic = deployment.settings.topic("tweets")
    assert [(r["topic"], r["partition"], r["offset"]) for r in rejects] == [
        (topic, 1, 0),
        (topic, 1, 2),
    ]
    assert "secret" not in json.dumps(rejects)
    assert sum(deployment.get_status()["rejects"].values()) == 2


def test_offsets_are_committed_for_lag_monitors(deployment):
    async def read_committed_count():
        async with clients.open_admin(deployment.settings) as admin:
            offsets = await admin.list_consumer_group_offsets(deployment.settings.prefix)
        return sum(each.offset for each in offsets.values())

    deployment.start_worker()
    deployment.produce(generate_dense_dataset(0)[0])
    wait_until(lambda: asyncio.run(read_committed_count()) == 400, description="the commit")


def test_a_feed_that_never_pauses_has_its_areas_counted(deployment):
    numbers = count()

    def produce_and_count():
        deployment.produce([make_post(number := next(numbers), f"p{number}")])
        with deployment.open_store() as store:
            return sum(day.posts or 0 for day in read_daily_totals(store))

    deployment.start_worker()
    first = wait_until(produce_and_count)
    wait_until(lambda: produce_and_count() > first + 10, 20, "the day to be counted again")


def test_other_rules_come_from_the_settings(deploy):
    deployment = deploy(slack_hours=(0.5, 2, 6), elevated=0.05, cell_m=20_000, sick_hours=1)
    deployment.produce(
        [
            make_post(1, "ana", sick=True),
            make_post(2, "ben", HOUR, at={"lat": 40.77, "lon": -73.98}),
        ]
    )
    deployment.drain()
    [(user, risk)] = deployment.get_state().items()
    assert (user, risk["encounters"]) == ("ben", {"0.5h": 0, "2h": 1, "6h": 1})
