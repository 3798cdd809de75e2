"""State that an earlier release stored is migrated without loss."""

import re
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec
import numpy as np
import pytest

from broadstreet.areas.history import read_daily_totals
from broadstreet.queries import risk_queries
from broadstreet.store.census import read_census
from broadstreet.store.checkpoint import SHARD_COUNT, read_checkpoint
from broadstreet.store.connection import Store
from broadstreet.store.errors import StaleStateError
from broadstreet.store.home_areas import HomeAreaStore
from broadstreet.store.lease import Lease
from broadstreet.store.migration import migrate_state
from broadstreet.store.shard_state import ShardStateStore
from broadstreet.store.shards import compute_shard
from broadstreet.store.state_format import needs_migration
from broadstreet.store.windows import WindowStore
from broadstreet_models.exposure.facts import join_facts
from tests.reference import HOUR, Reference
from tests.support.feeding import build_deletion
from tests.support.post_generators import generate_dense_dataset

# Every key that version 0.1.0 held after the test's first records, as the commands that make it.
REDIS_1 = Path(__file__).parents[1] / "cases" / "stored" / "redis-1.msgpack"


def restore_format_1(store):
    today = int(time.time()) // (24 * HOUR)
    for command, name, args in msgspec.msgpack.decode(REDIS_1.read_bytes()):
        key = store.format_key(re.sub(r"(?<=withdrawn:)\d+", str(today), name))
        store.client.execute_command(command, key, *args)
        store.client.expire(key, 24 * HOUR)


def summarize_totals(deployment):
    with deployment.open_store() as store:
        census, homes = read_census(store), HomeAreaStore(store).read()
        # Migrated groups are merged from other rows than new ones, so only their totals are equal.
        totals = [np.bincount(census["day"], census[n]).tolist() for n in ("people", "fell_sick")]
        return totals, homes.tolist(), read_daily_totals(store)


def test_redis_state_of_format_1(deploy):
    posts, friends = generate_dense_dataset(5)
    deleted = posts[310]
    notice = build_deletion(deleted["user"], deleted["id"])
    stored, later = [*posts[:299], notice], posts[299:]

    upgraded, fresh = deploy(prefix="stored"), deploy()  # digests depend on the prefix
    with upgraded.open_store() as store:
        restore_format_1(store)
    # Blank records fill the offsets that were read, so that only Redis holds their facts.
    upgraded.produce([b" "] * len(friends), "follows")
    upgraded.produce([b" "] * len(stored))
    fresh.produce_friendships(friends)
    fresh.produce(stored)
    fresh.drain()
    for deployment in (upgraded, fresh):
        deployment.produce(later)
        deployment.drain()

    posts.remove(deleted)
    assert upgraded.get_state() == Reference(posts, friends).compute_state()
    assert summarize_totals(upgraded) == summarize_totals(fresh)
    assert upgraded.get_status()["counts"] == fresh.get_status()["counts"]


def read_migrated_state(store):
    """Return the visits in the history, and each user's state and shard times."""
    state_store, checkpoint = ShardStateStore(store), read_checkpoint(store)
    visits = join_facts(list(WindowStore(store).scan_shard_visits(range(SHARD_COUNT))))
    states = {}
    for shard in range(SHARD_COUNT):
        stored = state_store.read_states(shard)
        assert set(map(compute_shard, stored.user)) <= {shard}
        times = checkpoint.get_scored_time(shard), state_store.read_committed_time(shard)
        states |= {user: (row.tobytes(), times) for user, _, row in zip(*stored, strict=True)}
    return sorted(zip(*visits, strict=True)), states


def test_migration_that_is_interrupted_at_any_write_loses_nothing(any_store, monkeypatch):
    restore_format_1(any_store)
    client, pattern = any_store.client, any_store.format_key("*")
    expected_visits = sorted(
        zip(*join_facts([*WindowStore(any_store).scan_cell_visits()]), strict=True)
    )
    state_keys = client.scan_iter(any_store.format_key("states", "*"))
    expected_users = {user.decode() for key in state_keys for user in client.hkeys(key)}
    migrate_state(any_store.settings)
    expected = read_migrated_state(any_store)
    assert expected[0] == expected_visits != []
    assert expected[1].keys() >= expected_users != set()

    client.delete(*client.scan_iter(pattern))
    restore_format_1(any_store)
    run_scripts, remaining_calls = Store.run_scripts, 0

    def run_or_fail(store, *calls):
        nonlocal remaining_calls
        if (remaining_calls := remaining_calls - 1) == 0:
            raise InterruptedError
        return run_scripts(store, *calls)

    monkeypatch.setattr(Store, "run_scripts", run_or_fail)
    for attempt in count(2, 3):
        remaining_calls = attempt
        with suppress(InterruptedError):
            migrate_state(any_store.settings)
        client.delete(any_store.format_key("{control}", "workers"))  # as the lease would expire
        if not needs_migration(any_store):
            break
    monkeypatch.undo()
    assert attempt > 5
    assert read_migrated_state(any_store) == expected
    assert client.hget(any_store.format_key("{control}", "setup"), "format") == b"2"


def test_migration_waits_for_older_workers_and_lookups_do_not(store):
    restore_format_1(store)
    visit = "only-a-visitor 1 1274191200"
    store.client.zadd(store.format_key("cell", 1, 1), {visit: 1274191200})
    assert Lease(store).claim(["tweets:0"])
    with pytest.raises(StaleStateError, match="older worker"):
        migrate_state(store.settings)
    assert needs_migration(store)
    assert risk_queries.is_user_known(store, "only-a-visitor")
