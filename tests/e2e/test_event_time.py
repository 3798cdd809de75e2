"""The watermark and the quarantine, with leading, idle or blocked partitions and outliers."""

import signal
import time
from types import SimpleNamespace
from uuid import uuid4

import numpy as np
import pytest
from msgspec import msgpack

from broadstreet.areas.history import read_daily_totals
from broadstreet.store.census import read_census
from broadstreet.store.checkpoint import get_control_key
from broadstreet.store.home_areas import HomeAreaStore
from broadstreet.store.journal import pack_facts
from broadstreet_models.digests import compute_digest
from broadstreet_models.exposure.facts import REPORT, Facts
from tests.reference import HOUR, Reference, format_time, parse_time
from tests.support.feeding import build_deletion, build_scrub
from tests.support.post_generators import START, generate_dense_dataset, make_post
from tests.support.servers import wait_until

DAY = 24 * HOUR


def read_reject_reasons(deployment):
    return [reject["reason"] for reject in deployment.read_topic("rejects")]


def test_a_post_a_day_behind_counts_and_an_older_one_is_late(deployment):
    deployment.start_worker()
    deployment.produce([make_post(1, "ben", 30 * HOUR), make_post(2, "cat", 30 * HOUR, at={})])
    deployment.wait_until_drained()
    deployment.produce(
        [make_post(3, "ana", 6 * HOUR, sick=True), make_post(4, "dan", 6 * HOUR - 1, sick=True)]
    )
    deployment.wait_until_drained()
    assert list(deployment.get_state()) == ["ana"]
    assert read_reject_reasons(deployment) == ["late"]
    assert deployment.get_clock() == START + 30 * HOUR


def test_days_in_one_partition_before_the_next_gets_its_share(deploy):
    deployment = deploy(idle_seconds=2)
    posts, friends = generate_dense_dataset(5, days=8)
    deployment.start_worker()
    deployment.produce_friendships(friends)
    for partition in range(3):  # the fourth stays idle
        deployment.produce(posts[partition::3], partition=partition)
        time.sleep(0.2)
    deployment.wait_until_drained()
    assert read_reject_reasons(deployment) == []
    deployment.assert_matches_reference(posts, friends, hourly=True)


def test_a_blocked_partition_holds_the_clock(deploy):
    deployment = deploy(partitions=3, session_seconds=20)  # with 2, one may get only follows
    posts, _ = generate_dense_dataset(6)
    deployment.start_worker()
    blocked = deployment.start_worker()
    deployment.produce(posts[:100])
    deployment.wait_until_drained()
    before = deployment.get_clock()

    blocked.signal(signal.SIGSTOP)
    deployment.produce(posts[100:])
    wait_until(lambda: deployment.get_status()["lag"] < 300)
    time.sleep(1.5)  # five times as long as an idle partition would hold it
    assert deployment.get_clock() == before
    blocked.signal(signal.SIGCONT)
    deployment.wait_until_drained()
    assert read_reject_reasons(deployment) == []
    deployment.assert_matches_reference(posts, hourly=True)


def get_quarantined_count(deployment):
    return deployment.get_status()["quarantined"]


def build_crowd(first_id, after_s, user_count=30):
    return [make_post(first_id + n, f"u{n}", after_s + n, at={}) for n in range(user_count)]


@pytest.mark.parametrize("index", [0, 200], ids=["first", "midway"])
def test_a_post_over_gap_days_ahead_is_rejected_and_affects_no_other_post(deployment, index):
    posts, _ = generate_dense_dataset(7)
    outlier = make_post(9999, "odd", 400 * DAY, sick=True)
    deployment.produce([*posts[:index], outlier, *posts[index:]])
    deployment.drain()
    assert read_reject_reasons(deployment) == ["far_ahead"]
    assert deployment.get_status()["counts"]["sick"] == sum(each["sick"] for each in posts)
    deployment.assert_matches_reference(posts)


def test_posts_days_ahead_wait_through_a_pause_until_the_stream_is_near(deployment):
    posts, _ = generate_dense_dataset(7)
    outliers = [make_post(9000 + n, "odd", 3 * DAY + 20 * n * HOUR, sick=True) for n in range(2)]
    deployment.produce([*posts[:50], *outliers, *posts[50:100]])
    deployment.drain()
    assert get_quarantined_count(deployment) == 2
    deployment.assert_matches_reference(posts[:100])
    deployment.produce(posts[100:240])  # brings the stream within a day of the first only
    deployment.drain()
    assert (get_quarantined_count(deployment), deployment.get_clock()) == (1, START + 3 * DAY)
    deployment.produce(posts[240:])
    deployment.drain()
    assert (get_quarantined_count(deployment), read_reject_reasons(deployment)) == (0, [])
    assert deployment.get_state() == Reference(posts + outliers).compute_state()


def test_authors_in_different_workers_partitions_confirm_a_gap(deploy):
    deployment = deploy(partitions=3)
    for worker in [deployment.start_worker(wait=False) for _ in range(2)]:
        worker.wait_for("Working on")
    deployment.produce(build_crowd(0, 0))
    deployment.wait_until_drained()
    deployment.produce(
        [make_post(100, "ana", 90 * DAY, sick=True), make_post(101, "ben", 90 * DAY)]
    )
    deployment.wait_until_drained()
    assert (get_quarantined_count(deployment), deployment.get_clock()) == (2, START + 29)
    deployment.produce([make_post(102, "cat", 90 * DAY + 60)], partition=2)
    deployment.wait_until_drained()
    assert [deployment.get_state()[user]["level"] for user in ("ben", "cat")] == ["exposed"] * 2
    assert (deployment.get_status()["counts"]["posts"], read_reject_reasons(deployment)) == (33, [])


def test_the_first_live_post_after_a_backfill_is_kept(deployment):
    now = int(time.time()) - START
    deployment.produce([*build_crowd(0, 0, user_count=5), make_post(100, "ana", now, sick=True)])
    deployment.drain()
    deployment.produce([make_post(101, "ben", now + 1)])
    deployment.drain()
    assert (deployment.get_state()["ben"]["level"], read_reject_reasons(deployment)) == (
        "exposed",
        [],
    )


def test_quarantined_posts_obey_notices_and_expire(deployment, monkeypatch):
    outliers = [make_post(100 + n, "outlier-user", (9 + n) * DAY) for n in range(4)]
    deployment.produce([build_deletion("outlier-user", 103)], partition=1)
    deployment.drain()
    deployment.produce([*build_crowd(0, 0), *outliers], partition=0)
    deployment.drain()
    assert get_quarantined_count(deployment) == 3
    deployment.produce(
        [build_deletion("outlier-user", 102), build_scrub("outlier-user", 101)], partition=1
    )
    deployment.drain()
    assert get_quarantined_count(deployment) == 2
    with deployment.open_store() as store:
        assert b"outlier-user" not in b"".join(
            store.client.hvals(get_control_key(store, "quarantine"))
        )
        for name in ("quarantine", "authors"):
            assert (
                0
                < store.client.ttl(get_control_key(store, name))
                <= deployment.settings.retention_s
            )

    later_s = time.time() + deployment.settings.retention_s + 1
    monkeypatch.setattr(
        "broadstreet.pipeline.timestamp_quarantine.time", SimpleNamespace(time=lambda: later_s)
    )
    deployment.produce(build_crowd(200, 60, user_count=1))
    deployment.drain()
    assert (get_quarantined_count(deployment), read_reject_reasons(deployment)) == (
        0,
        ["far_ahead"] * 2,
    )


def test_a_quarantined_revision_replaces_only_the_original(deployment):
    original = make_post(100, "ana", 9 * DAY)
    deployment.produce([*build_crowd(0, 0), original, original | {"revision": 1, "sick": True}])
    deployment.drain()
    deployment.produce([make_post(101, "ben", 9 * DAY)])
    deployment.drain()
    assert get_quarantined_count(deployment) == 2
    deployment.produce([make_post(102, "cat", 9 * DAY)])
    deployment.drain()
    assert deployment.get_state()["ana"]["level"] == "sick"


def test_the_quarantine_names_nobody_in_aggregate_only_mode(deploy):
    deployment = deploy(aggregate_only=True)
    deployment.produce([*build_crowd(0, 0), make_post(100, "outlier-user", 9 * DAY, sick=True)])
    deployment.drain()
    stored = deployment.dump_redis()
    assert get_quarantined_count(deployment) == 1
    assert b"outlier-user" not in stored
    assert compute_digest("outlier-user").to_bytes(8, signed=True) not in stored


def test_a_post_that_release_0_1_0_held_in_a_position_is_kept(deploy):
    deployment = deploy(partitions=1)
    deployment.produce([make_post(1, "ana"), make_post(2, "ben"), b" "])
    deployment.drain()
    facts = pack_facts(Facts(["cat"], *np.array([[REPORT], [START + 90 * DAY], [3]])))
    row = np.array([7, 1, START // DAY + 90], "<i8").tobytes()
    legacy = {"offset": 3, "doubted": [[2, START + 90 * DAY, 1, 0, facts, row]], "refused": None}
    with deployment.open_store() as store:
        store.client.hset(get_control_key(store, "progress"), "tweets:0", msgpack.encode(legacy))
    assert get_quarantined_count(deployment) == 1
    deployment.produce([make_post(4, "dan", 90 * DAY + 60)])
    deployment.drain()
    assert (list(deployment.get_state()), get_quarantined_count(deployment)) == (["cat"], 0)


def test_a_quiet_live_feed_ages_and_a_returning_producer_loses_nothing(deploy, monkeypatch):
    """The scheduler's wall clock jumps three days. A second deployment gets the posts unpaused."""
    posts, friends = generate_dense_dataset(5, days=6)
    shift_s = (int(time.time()) - START) // DAY * DAY - 6 * DAY
    for each in posts:
        each["time"] = format_time(parse_time(each["time"]) + shift_s)
    before, after = posts[:300], posts[300:]
    paused_at = parse_time(before[-1]["time"])
    # With this skew, the newest post before the pause is live on arrival.
    aged, unpaused = deploy(skew_minutes=5 * 24 * 60), deploy(prefix=f"unpaused-{uuid4().hex}")
    wall_s = START + shift_s + 6 * DAY
    wall_clock = SimpleNamespace(time=lambda: wall_s, monotonic=time.monotonic)
    for deployment in (aged, unpaused):
        deployment.produce_friendships(friends)
        deployment.produce(before)
    monkeypatch.setattr("broadstreet.worker.watermark_scheduler.time", wall_clock)
    aged.run_worker_until(lambda: aged.get_clock() == wall_s)
    monkeypatch.undo()
    assert (Reference(before, friends).compute_state(paused_at) != {}, aged.get_state()) == (
        True,
        {},
    )

    for partition in range(4):  # one partition gets all three days before the next gets any
        aged.produce(after[partition::4], partition=partition)
    unpaused.produce(after)
    for deployment in (aged, unpaused):
        deployment.drain()
    assert read_reject_reasons(aged) == []
    assert aged.get_state() == Reference(posts, friends).compute_state(wall_s) != {}
    assert read_history(aged) == read_history(unpaused)


def read_history(deployment):
    with deployment.open_store() as store:
        census = sorted(row.tobytes() for row in read_census(store))
        return census, HomeAreaStore(store).read().tolist(), read_daily_totals(store)


def test_an_archive_does_not_age(deployment):
    deployment.produce([make_post(1, "ana", sick=True), make_post(2, "ben", 60)])
    clocks = []
    deployment.run_worker_until(
        lambda: clocks.append(deployment.get_clock()) or clocks.count(START + 60) > 10
    )
    assert deployment.get_clock() == START + 60


def test_a_post_from_the_future_is_rejected(deployment):
    now = int(time.time()) - START
    ahead = [make_post(3, "odd", now + HOUR), make_post(4, "odder", now + HOUR)]
    deployment.produce([make_post(1, "ana", now, sick=True), *ahead, make_post(2, "ben", now + 60)])
    deployment.drain()
    assert [alert["as_of"] for alert in deployment.read_topic("alerts")] == [
        format_time(START + now + 60)
    ]
    assert read_reject_reasons(deployment) == ["future", "future"]
