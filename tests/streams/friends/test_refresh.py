"""The label job on real Redis: what readers see if it stops at any point."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from unittest.mock import Mock

import pytest

from broadstreet.friends.job import LabelChanges
from broadstreet.schema.records import Follow
from broadstreet.store import friend_label_writer
from broadstreet.store.connection import Store
from broadstreet.store.follow_graph import FollowGraph
from broadstreet.store.friend_job_lock import JobLock, JobLockError
from broadstreet.store.friend_labels import read_labels_status
from broadstreet.store.graph_erasure import GraphEraser
from tests.support.friends_store import (
    BROOKLYN,
    LONDON,
    NEW_YORK,
    dump_stored_names,
    run_job,
    store_friendships,
    store_visits,
)
from tests.support.servers import wait_until


@pytest.fixture(autouse=True)
def use_small_writes(monkeypatch):
    monkeypatch.setattr(friend_label_writer, "_EDGES_PER_WRITE", 2)


def store_example_graph(store):
    store_friendships(store, [("ana", "ben"), ("ana", "cy"), ("ben", "dee"), ("yan", "zoe")])
    store_visits(store, 1, {"ana": NEW_YORK, "ben": BROOKLYN, "cy": LONDON})


def move_cy_to_new_york(store):
    for day in 2, 3:
        store_visits(store, day, {"cy": NEW_YORK})


def list_generations(store):
    return {int(rest.partition(":")[0]) for rest in store.scan_key_suffixes("labels")}


def test_labels_determine_contacts_and_a_refresh_reports_the_changes(any_store):
    graph = FollowGraph(any_store)
    store_example_graph(any_store)
    assert graph.read_contacts(["cy"]) == [["ana"]]
    assert run_job(any_store).changes == LabelChanges(new=8, now_local=0, now_distant=0, users=2)
    assert graph.read_contacts(["cy", "ana", "zoe"]) == [[], ["ben"], ["yan"]]
    assert graph.filter_contacts("ana", ["ben", "cy", "dee"]) == ["ben"]
    assert any_store.client.hgetall(any_store.format_key("labels", 1, "ana")).keys() == {
        b"ben",
        b"cy",
    }

    move_cy_to_new_york(any_store)
    assert run_job(any_store).changes == LabelChanges(new=0, now_local=2, now_distant=0, users=2)
    assert graph.read_contacts(["cy"]) == [["ana"]]
    assert list_generations(any_store) == {graph.read_label_generation()} == {2}

    store_friendships(any_store, [("ben", "new")])
    assert graph.count_labels("ben") == {
        "friends": 3,
        "local": 2,
        "distant": 0,
        "unlabelled": 1,
        "sources": {"homes": 1, "model": 1, "lpma": 0},
    }
    status = read_labels_status(any_store)
    assert (status["generation"], status["local"], status["running"]) == (2, 8, False)
    assert 0 <= status["age_s"] < 10


def store_clique_and_outsider(store):
    """LPMA labels `outsider` as distant from `a`, and `a` as local to `outsider`."""
    clique = [(a, b) for a in "abcdefgh" for b in "abcdefgh" if a < b]
    store_friendships(store, [*clique, ("a", "outsider")])


def test_an_lpma_label_leaves_a_friend_out_only_if_that_method_was_requested(any_store):
    graph = FollowGraph(any_store)
    store_clique_and_outsider(any_store)
    for lpma_only, changed_count, expected in (False, 0, ["a"]), (True, 1, []), (False, 1, ["a"]):
        outcome = run_job(any_store, lpma_only=lpma_only)
        assert (outcome.distant["lpma"], outcome.changes.users) == (1, changed_count)
        assert graph.read_contacts(["outsider"]) == [expected]
        assert graph.filter_contacts("outsider", ["b", "a"]) == expected
        assert "outsider" in graph.read_contacts(["a"])[0]
        assert any_store.client.hget(
            any_store.format_key("labels", outcome.generation, "outsider"), "a"
        ) == (b"11l0")


def test_lpma_labels_whose_summary_names_no_method_leave_nobody_out(store):
    store_clique_and_outsider(store)
    run_job(store, lpma_only=True)
    key = store.format_key("{labels}", "summary")
    summary = json.loads(store.client.get(key))
    del summary["method"]  # as version 0.1.0 stored it
    store.client.set(key, json.dumps(summary))
    assert FollowGraph(store).read_contacts(["outsider"]) == [["a"]]


def test_the_generation_pointer_expires_before_the_labels(store):
    store_example_graph(store)
    run_job(store)
    pointer = store.client.pexpiretime(store.format_key("{labels}", "generation"))
    for key in (store.format_key("labels", rest) for rest in store.scan_key_suffixes("labels")):
        assert 0 < pointer < store.client.pexpiretime(key)
        assert store.client.ttl(key) <= store.settings.retention_s


def test_labels_are_invisible_until_published_and_a_failure_keeps_the_old_ones(any_store):
    store_example_graph(any_store)
    run_job(any_store)
    move_cy_to_new_york(any_store)
    seen = []

    def on_progress(stage):
        if stage == "Publishing":
            seen.append(FollowGraph(any_store).read_contacts(["cy"]))
            if len(seen) == 4:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_job(any_store, on_progress)
    assert seen == 4 * [[[]]]
    assert list_generations(any_store) == {FollowGraph(any_store).read_label_generation()} == {1}


def test_a_read_is_retried_if_the_generation_is_replaced(store, monkeypatch):
    store_example_graph(store)
    run_job(store)
    run_per_key = store.run_per_key

    def refresh_first(script, keys, *columns, args=()):
        if "HSCAN" in args and FollowGraph(store).read_label_generation() == 1:
            run_job(store)
        return run_per_key(script, keys, *columns, args=args)

    monkeypatch.setattr(store, "run_per_key", refresh_first)
    assert FollowGraph(store).read_contacts(["cy"]) == [[]]
    assert FollowGraph(store).read_label_generation() == 2


def erase_user(store, user):
    erased_users = []
    eraser = GraphEraser(store, erased_users.extend)
    eraser.erase_users([user])
    eraser.wait_until_erased()
    assert erased_users == [user]


def erase_dee(store):
    """End the friendship first, so that only the job's copy of the graph has it."""
    with closing(Store(store.settings)) as other_store:
        FollowGraph(other_store).apply([Follow("ben", "dee", False), Follow("dee", "ben", False)])
        erase_user(other_store, "dee")


def is_dee_stored(store):
    return "dee" in dump_stored_names(store).replace(store.format_key(), "")


def is_job_notified(store):
    return store.client.exists(store.format_key("{labels}", "erased"))


@pytest.mark.parametrize(("stage", "step"), [("Labeling", 1), *(("Publishing", n) for n in (1, 4))])
def test_a_user_erased_during_a_job_is_in_no_generation(any_store, stage, step):
    graph, stages, erasures = FollowGraph(any_store), [], []
    store_example_graph(any_store)
    run_job(any_store)

    def on_progress(now):
        stages.append(now)
        if now == stage and stages.count(now) == step:
            erasures.append(thread.submit(erase_dee, any_store))
            wait_until(lambda: is_job_notified(any_store), 10)
            if stage == "Labeling":  # a job that is not writing blocks no erasure
                erasures[0].result(10)

    with ThreadPoolExecutor(1) as thread:
        run_job(any_store, on_progress)
    erasures[0].result()
    assert graph.read_label_generation() == 2
    assert not is_dee_stored(any_store)
    assert graph.read_contacts(["ana"]) == [["ben"]]


def test_a_job_that_crashes_after_an_erasure_leaves_nothing_of_that_user(any_store, monkeypatch):
    store_example_graph(any_store)
    write, erasures = friend_label_writer.LabelWriter._write_edges, []

    def write_then_raise(publication, edges):
        if 2 not in edges:  # from ben to ana, and then to dee
            return write(publication, edges)
        erasures.append(thread.submit(erase_dee, any_store))
        wait_until(lambda: is_job_notified(any_store), 10)
        wait(erasures, 0.2)
        write(publication, edges)
        raise KeyboardInterrupt

    monkeypatch.setattr(friend_label_writer.LabelWriter, "_write_edges", write_then_raise)
    monkeypatch.setattr(
        JobLock, "__exit__", lambda lock, *_: lock._stop_requested.set()
    )  # as kill -9 would
    short_lease_store = Store(any_store.settings.replace(session_seconds=1))
    with (
        ThreadPoolExecutor(1) as thread,
        closing(short_lease_store),
        pytest.raises(KeyboardInterrupt),
    ):
        run_job(short_lease_store)
    erasures[0].result()
    assert not is_dee_stored(any_store)


def test_a_second_job_is_refused_while_the_first_holds_the_lock(redis_settings):
    with closing(Store(redis_settings.replace(session_seconds=1))) as store, JobLock(store):
        assert read_labels_status(store)["running"]
        with pytest.raises(JobLockError, match="another"):
            run_job(store)


def test_a_job_that_has_lost_its_lock_publishes_nothing(store):
    store_example_graph(store)
    with pytest.raises(JobLockError, match="lost its lock"):
        run_job(store, lambda _: store.client.delete(store.format_key("{labels}", "lock")))
    assert FollowGraph(store).read_label_generation() == 0


def test_a_job_killed_while_writing_leaves_the_old_labels_and_no_erased_user(store, cli):
    settings = store.settings.replace(session_seconds=1)
    store_example_graph(store)
    run_job(store)
    store_friendships(store, [("star", f"fan{n}") for n in range(15_000)])
    job = cli.start("friends", settings=settings.replace(session_seconds=3))
    while not store.client.exists(store.format_key("labels", 2, "ana")):
        assert job.running
    job.signal(signal.SIGKILL)
    assert FollowGraph(store).read_label_generation() == 1
    assert FollowGraph(store).read_contacts(["cy"]) == [[]]

    wait_until(lambda: not read_labels_status(store)["running"], 10, "the lock to run out")
    erase_user(store, "zoe")
    assert list_generations(store) == {1}
    outcome = json.loads(cli("friends", "--json", settings=settings).stdout)
    assert (outcome["generation"], outcome["changes"]["new"]) == (3, 30_000)


@pytest.mark.parametrize("effects", [[KeyboardInterrupt], [None, KeyboardInterrupt]])
def test_a_signal_while_entering_or_leaving_releases_the_lock(store, monkeypatch, effects):
    monkeypatch.setattr(JobLock, "_delete_generations", Mock(side_effect=effects))
    with pytest.raises(KeyboardInterrupt), JobLock(store):
        pass
    assert not read_labels_status(store)["running"]


def test_every_keeps_refreshing_until_it_is_stopped(store, cli):
    store_example_graph(store)
    job = cli.start("friends", "--every", "0.1s", settings=store.settings)
    job.wait_for("Published generation 3")
    job.signal(signal.SIGTERM)
    assert job.wait() == 0
    assert not read_labels_status(store)["running"]
