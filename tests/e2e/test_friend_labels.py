"""The label job and the stream together, on real Kafka and real Redis."""

from contextlib import closing
from threading import Event, Thread

from broadstreet.store import friend_label_writer
from broadstreet.store.connection import Store
from broadstreet.store.journal import Journal
from tests.reference import HOUR
from tests.support.friends_store import run_job
from tests.support.post_generators import PARK, SQUARE, make_post
from tests.support.servers import wait_until

LONDON = {"lat": 51.5133, "lon": -0.1366}


def test_a_sick_distant_friend_stops_counting_after_a_refresh(deployment):
    def read_sick_friends():
        return [
            event["sick_friends"]
            for event in deployment.read_topic("risk")
            if event["user"] == "ana"
        ]

    deployment.produce_friendships([("ana", "near"), ("ana", "far")])
    deployment.produce(
        [
            make_post(1, "far", HOUR, at=LONDON),  # gone from the windows by the refresh
            make_post(2, "ana", 100 * HOUR, at=SQUARE),  # too recent to have been kept as a home
            make_post(3, "near", 101 * HOUR, sick=True, at=PARK),
            make_post(4, "far", 102 * HOUR, sick=True, at={}),
        ]
    )
    deployment.start_worker()
    deployment.wait_until_drained()
    assert deployment.get_state()["ana"]["sick_friends"] == 2

    assert "Published generation 1" in deployment.run("friends").stderr
    wait_until(lambda: read_sick_friends()[-1] == 1, 20, "a fresh risk event")
    wait_until(lambda: deployment.get_state()["ana"]["sick_friends"] == 1, 20, "the risk key")
    labels = deployment.get_status()["labels"]
    assert (labels["generation"], labels["located"], labels["distant"]) == (1, 3, 2)


def test_follows_of_a_sick_user_with_many_friends_take_effect_without_reading_them_all(deployment):
    def count_scans():
        with deployment.open_store() as store:
            return store.client.info("commandstats")["cmdstat_zscan"]["calls"]

    posts, friends = [make_post(1, "star", sick=True)], [("star", f"fan{n}") for n in range(300)]
    deployment.produce_friendships(friends)
    deployment.produce(posts)
    deployment.start_worker()
    deployment.wait_until_drained()
    scan_count = count_scans()
    follows = [
        {"user": "new", "friend": "star"},
        {"follower": "one-way", "followee": "star"},
        {"follower": "fan0", "followee": "star", "active": False},
    ]
    deployment.produce(follows, "follows")
    deployment.wait_until_drained()
    assert count_scans() == scan_count
    deployment.assert_matches_reference(posts, [*friends[1:], ("new", "star")])


def test_alerts_go_out_while_an_erasure_waits_for_a_writing_job(deployment, monkeypatch):
    monkeypatch.setattr(friend_label_writer, "_EDGES_PER_WRITE", 2)
    deployment.produce_friendships([("ana", "leaver"), ("ben", "cy")])
    deployment.produce([make_post(1, "ana")])
    deployment.start_worker()
    deployment.wait_until_drained()
    is_writing, may_resume = Event(), Event()

    def pause_while_writing(stage):
        if stage == "Publishing":
            is_writing.set()
            may_resume.wait()

    with closing(Store(deployment.settings)) as store:
        job = Thread(target=run_job, args=(store, pause_while_writing))
        job.start()
        try:
            assert is_writing.wait(120)
            deployment.produce([{"user_delete": {"id_str": "leaver"}}])
            wait_until(lambda: store.client.exists(store.format_key("{labels}", "erased")), 20)
            deployment.produce([make_post(2, "dee", 60, sick=True)])
            wait_until(lambda: deployment.read_topic("alerts"), 20, "an alert")
            assert Journal(store).read_pending_erasures() == ["leaver"]
        finally:
            may_resume.set()
            job.join()
        wait_until(lambda: not Journal(store).read_pending_erasures(), 20, "the erasure to finish")
    assert b"leaver" not in deployment.dump_redis()
