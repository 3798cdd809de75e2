import random
from itertools import combinations

import pytest

from broadstreet.schema.records import Follow
from broadstreet.store.follow_graph import FollowGraph
from tests.support.friends_store import dump_stored_names, store_friendships

USERS = ["ana", "ben", "{a}", "a:b", "*", "0", "007", "é 🤒", "%s"]


def test_any_sequence_of_follows_matches_a_set_of_pairs_even_when_batches_repeat(any_store):
    rng, graph, following = random.Random(1), FollowGraph(any_store), set()
    for _ in range(40):
        batch = [
            Follow(*rng.choices(USERS, k=2), rng.random() < 0.65) for _ in range(rng.randrange(30))
        ]
        for _ in range(rng.randint(1, 2)):
            graph.apply(batch)
        for follower, followee, active in batch:
            (following.add if active else following.discard)((follower, followee))
        mutual = {
            (a, b) for a, b in combinations(sorted(USERS), 2) if {(a, b), (b, a)} <= following
        }
        friends = [{u for u in USERS if tuple(sorted((u, v))) in mutual} for v in USERS]
        assert list(map(set, graph.read_contacts(USERS))) == friends
        assert [set(graph.filter_contacts(user, USERS)) for user in USERS] == friends
        assert graph.count_friends(USERS) == list(map(len, friends))
    users, first, second = graph.read_friendships()
    assert sorted((users[a], users[b]) for a, b in zip(first, second, strict=True)) == sorted(
        mutual
    )


def test_undone_follows_leave_no_key(store):
    graph = FollowGraph(store)
    store_friendships(store, [("ana", "ben")])
    graph.apply([Follow("ana", "ben", False), Follow("ben", "ana", False)])
    assert list(store.scan_key_suffixes()) == []
    assert graph.read_friendships().users == []


def test_a_hub_is_read_completely_in_small_steps(store):
    fans = [f"fan{n}" for n in range(30_000)]
    store_friendships(store, [("star", fan) for fan in fans])
    before = store.client.info("commandstats").get("cmdstat_zscan", {"calls": 0})["calls"]
    star, fan = FollowGraph(store).read_contacts(["star", "fan7"])
    assert (sorted(star), fan) == (sorted(fans), ["star"])
    assert store.client.info("commandstats")["cmdstat_zscan"]["calls"] - before > 5
    assert len(FollowGraph(store).read_friendships().first) == len(fans)


def test_an_erasure_that_failed_halfway_can_be_repeated(any_store, monkeypatch):
    graph = FollowGraph(any_store)
    store_friendships(any_store, [("gone", "ana"), ("ana", "ben")])
    graph.apply([Follow("fan", "gone"), Follow("gone", "idol")])
    run_per_key = any_store.run_per_key

    def raise_on_unlink(script, *args, **options):
        if script == "keys_unlink":
            raise ConnectionError
        return run_per_key(script, *args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(any_store, "run_per_key", raise_on_unlink)
        with pytest.raises(ConnectionError):
            graph.erase("gone")
    graph.erase("gone")
    assert "gone" not in dump_stored_names(any_store)
    assert graph.read_contacts(["ana"]) == [["ben"]]
