"""Workers that crash, stall, join and leave. The result always equals the reference."""

import json
import logging
import random
import signal
import time
import weakref

import pytest

from broadstreet.pipeline.ingester import Ingester
from broadstreet.pipeline.scorer import Scorer
from broadstreet.store.errors import StaleStateError
from tests.support.post_generators import generate_dense_dataset
from tests.support.servers import wait_until

long = pytest.mark.long


@pytest.mark.parametrize(
    "point",
    [
        pytest.param("before Journal.append 4", id="windows stored, position not", marks=long),
        pytest.param("before WindowStore.remove_withdrawn 4", id="not withdrawn", marks=long),
        pytest.param("before WindowStore.trim_shards 2", id="evicted, not trimmed", marks=long),
        pytest.param("after Journal.append 4", id="position stored, not scored", marks=long),
        pytest.param(
            "before ShardStateStore.commit_changes 4", id="scored, not stored", marks=long
        ),
        pytest.param("after ShardStateStore.commit_changes 4", id="states stored, not published"),
        pytest.param(
            "after RiskView.write_states 4", id="keys set, events not published", marks=long
        ),
        pytest.param("before ShardStateStore.clear_outboxes 4", id="published, outbox not emptied"),
        pytest.param(
            "after ShardStateStore.clear_outboxes 4",
            id="outbox emptied, clock not moved",
            marks=long,
        ),
        pytest.param(
            "before GroupConsumer.commit_offsets 3", id="offsets not committed", marks=long
        ),
    ],
)
def test_kill_between_two_steps(deploy, start_faulty_worker, world, point):
    deployment = deploy(session_seconds=2)
    posts, friends = world
    deployment.produce_friendships(friends)
    worker = start_faulty_worker(deployment, f"KILL {point}")
    with deployment.feed_in_background(posts):
        assert worker.wait(30) == -signal.SIGKILL
    deployment.drain()
    deployment.assert_matches_reference(posts, friends, hourly=True)
    repeats = {}
    for alert in deployment.read_topic("alerts"):
        assert repeats.setdefault(alert["id"], alert) == alert


@pytest.mark.parametrize(
    "point",
    [
        "after ShardStateStore.commit_changes 4",
        pytest.param("before RiskView.write_states 4", marks=long),
        pytest.param("before ShardStateStore.commit_changes 4", marks=long),
        pytest.param("before Journal.append 4", marks=long),
    ],
)
def test_a_worker_that_wakes_after_its_session_overwrites_nothing(
    deploy, start_faulty_worker, world, point
):
    deployment = deploy(session_seconds=2)
    posts, friends = world
    deployment.produce_friendships(friends)
    suspended_worker = start_faulty_worker(deployment, f"STOP {point}")
    with deployment.feed_in_background(posts):
        suspended_worker.wait_for("fault injected")
    deployment.drain()
    state = deployment.get_state()

    suspended_worker.signal(signal.SIGCONT)
    # Its next session would repair the keys, so they are checked from the moment that it resumes.
    while suspended_worker.stderr.count("Working on") < 2:
        assert deployment.get_state() == state
        assert suspended_worker.running
    deployment.wait_until_drained()
    deployment.assert_matches_reference(posts, friends, hourly=True)


def read_assignments(worker):
    return [json.loads(line) for line in worker.stderr.splitlines() if "Working on" in line]


def test_a_partition_moves_away_and_back(deployment, world):
    """Only the shards that change owner are loaded."""
    posts, friends = world
    deployment.produce_friendships(friends)
    first = deployment.start_worker()
    with deployment.feed_in_background(posts):
        second = deployment.start_worker()
        time.sleep(1.5)
        second.signal()
        assert second.wait(10) == 0
        wait_until(lambda: first.stderr.count("Working on 5") == 2, 10)
    deployment.wait_until_drained(30)
    deployment.assert_matches_reference(posts, friends, hourly=True)
    *_, shared, restored = read_assignments(first)
    assert shared["loaded_shards"] == []
    assert restored["loaded_shards"] == read_assignments(second)[-1]["shards"] != []


@pytest.mark.parametrize(
    "point",
    [
        pytest.param("after Scorer.reassign_shards 2", id="shards released", marks=long),
        pytest.param("before EventPublisher.recover_shards 2", id="shards claimed", marks=long),
        pytest.param("before Scorer.reassign_shards 3", id="shards recovered", marks=long),
    ],
)
def test_kill_during_a_rebalance(deployment, start_faulty_worker, world, point):
    posts, friends = world
    deployment.produce_friendships(friends)
    first = start_faulty_worker(deployment, f"KILL {point}")
    with deployment.feed_in_background(posts):
        deployment.start_worker().stop()
        assert first.wait(30) == -signal.SIGKILL
    deployment.drain()
    deployment.assert_matches_reference(posts, friends, hourly=True)


@long
def test_kill_while_loading_the_visits_of_a_reporter(deployment, start_faulty_worker, world):
    """Only a worker that shares the users with another reads a reporter's history."""
    posts, friends = world
    deployment.produce_friendships(friends)
    deployment.start_worker()
    worker = start_faulty_worker(deployment, "KILL before WindowStore.read_user_visits 2")
    with deployment.feed_in_background(posts):
        assert worker.wait(60) == -signal.SIGKILL
    deployment.wait_until_drained()
    deployment.assert_matches_reference(posts, friends, hourly=True)


@long
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "signal_number", [signal.SIGTERM, signal.SIGKILL], ids=["leave", "kill -9"]
)
def test_twenty_workers_come_and_go_under_load(deploy, signal_number):
    rng, deployment = random.Random(signal_number), deploy(partitions=8)
    posts, friends = generate_dense_dataset(
        12, days=10, user_count=300, posts_per_day=2000, cell_count=40
    )
    deployment.produce_friendships(friends)
    workers = [deployment.start_worker() for _ in range(2)]
    with deployment.feed_in_background(posts, pause_s=0.5):
        for _ in range(20):
            workers.append(deployment.start_worker())
            time.sleep(rng.uniform(0, 1))
            leaving_worker = workers.pop(rng.randrange(3))
            leaving_worker.signal(signal_number)
            assert leaving_worker.wait(10) == (
                0 if signal_number == signal.SIGTERM else -signal_number
            )
    deployment.wait_until_drained(60)
    deployment.assert_matches_reference(posts, friends, hourly=True)
    assert deployment.get_status()["counts"]["posts"] == len(posts)


@pytest.mark.parametrize(
    "point", ["before Ingester.store_batch 1", "before ShardStateStore.commit_changes 1"]
)
def test_a_bug_exits_non_zero_and_loses_nothing(deployment, start_faulty_worker, world, point):
    posts, _ = world
    deployment.produce(posts)
    worker = start_faulty_worker(deployment, f"BUG {point}")
    assert worker.wait(15) == 1
    assert "ZeroDivisionError" in worker.stderr
    deployment.drain()
    deployment.assert_matches_reference(posts, hourly=True)


def test_a_restart_in_the_middle_of_a_2010_replay(deployment, world):
    posts, friends = world
    deployment.produce_friendships(friends)
    for part in (posts[:301], posts[301:]):
        deployment.produce(part)
        deployment.drain()
    deployment.assert_matches_reference(posts, friends)
    assert deployment.read_topic("rejects") == []
    ids = [event["id"] for event in deployment.read_topic("risk")]
    assert len(ids) == len(set(ids))


def test_workers_with_other_rules_refuse_to_start(deployment, world):
    def read_startup_error(*args, **changes):
        worker = deployment.start_worker(*args, wait=False, **changes)
        assert worker.wait(30) == 1
        return worker.stderr.splitlines()[-1]

    deployment.produce(world[0])
    deployment.drain()
    assert "BROADSTREET_CELL_M is 50 here but 100" in read_startup_error("--adopt", cell_m=50)
    assert "--adopt" in read_startup_error(encounter_rate=0.5)

    before = deployment.get_state()
    deployment.start_worker("--adopt", encounter_rate=0.5)
    wait_until(lambda: "high" in {risk["level"] for risk in deployment.get_state().values()})
    assert "high" not in {risk["level"] for risk in before.values()}


def test_a_session_frees_the_index_of_the_one_before_it(deployment, world, monkeypatch):
    live_scorers, live_counts = weakref.WeakSet(), []
    create_scorer, store_batch = Scorer.__init__, Ingester.store_batch

    def track_scorer(scorer, *args):
        live_counts.append(len(live_scorers))
        live_scorers.add(scorer)
        create_scorer(scorer, *args)

    def fail_twice(*args):
        if len(live_counts) <= 2:
            raise [StaleStateError, TimeoutError][len(live_counts) - 1]()
        return store_batch(*args)

    monkeypatch.setattr(Scorer, "__init__", track_scorer)
    monkeypatch.setattr(Ingester, "store_batch", fail_twice)
    monkeypatch.setattr(
        logging.getLogger("broadstreet"), "propagate", False
    )  # pytest keeps records
    deployment.produce(world[0])
    deployment.drain()
    deployment.assert_matches_reference(world[0])
    assert live_counts == [0, 0, 0]
