import numpy as np

from broadstreet.store.census import migrate_census, read_census, write_census
from tests.support.census import build_census


def test_rows_of_version_0_1_0_become_groups_and_keep_their_expiry(any_store):
    store, friend_counts = any_store, [*range(15), 4321]
    key, tiny_key = store.format_key("census", 14_747), store.format_key("census", 14_748)
    for shard, friends in enumerate(friend_counts):
        row = np.array([14_747, 1, 2, 3, 0, 0, friends, 1, shard % 2], "<i4")
        store.client.hset(key, shard, row.tobytes())
    store.client.hset(tiny_key, 3, np.array([14_748, 0, 0, 0, 0, 0, 4321, 1, 1], "<i4").tobytes())
    store.client.expire(key, 1000)

    before = read_census(store)
    for _ in range(2):
        migrate_census(store)
        assert read_census(store).tobytes() == before.tobytes()
    assert before["people"].min() >= 5
    assert (before["people"].sum(), before["fell_sick"].sum()) == (16, 8)
    assert 4321 not in before["friends"]
    assert store.client.hkeys(key) == [b"groups"]
    assert store.client.hvals(tiny_key) == [b""]
    assert 0 < store.client.ttl(key) <= 1000


def test_a_stored_day_is_not_replaced_by_a_partial_repeat(store):
    write_census(store, build_census((7, 0, 0, 90, 9)))
    write_census(store, build_census((7, 0, 0, 10, 1)))
    assert read_census(store)["people"].tolist() == [90]
