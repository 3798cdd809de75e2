"""Redis servers that format numbers differently or lack INFO, and keys whose TTL runs out."""

import asyncio
import os
import time

import pytest

from broadstreet.jobs import erasure
from broadstreet.local import RedisServer
from broadstreet.local.executables import REDIS, find_executable
from broadstreet.store import connection
from broadstreet.store.errors import StaleStateError
from broadstreet.store.expiry import ExpiryRenewer
from broadstreet.store.model_corrections import CorrectionStore
from tests.reference import HOUR, Reference
from tests.support.feeding import build_deletion
from tests.support.post_generators import PARK, START, make_post
from tests.support.servers import wait_until

ROUND_TIME = 1_700_000_000
DAY = 24 * HOUR

REFUSE_LUA_NUMBERS = """
local server = redis
local redis = setmetatable({call = function(...)
  for _, argument in ipairs({...}) do
    assert(type(argument) ~= 'number', 'a Lua number was passed to ' .. (...))
  end
  return server.call(...)
end}, {__index = server})
"""


def make_posts_ending_at_round_time():
    end = ROUND_TIME - START
    return [make_post(1, "ana", end - 60, sick=True), make_post(2, "ben", end)]


@pytest.fixture
def strict_scripts(monkeypatch):
    """Make every script in this process fail if it passes a Lua number to a command."""
    read_source = connection._read_script
    monkeypatch.setattr(
        connection, "_read_script", lambda name: REFUSE_LUA_NUMBERS + read_source(name)
    )
    connection._compute_script_sha.cache_clear()
    yield
    connection._compute_script_sha.cache_clear()


@pytest.mark.usefixtures("strict_scripts")
def test_no_script_passes_a_lua_number_to_a_command(deployment, world):
    posts, friends = world
    deployment.produce_friendships(friends)
    deployment.produce([{"text": "down with the lurgy", "sick": True}], "labels")
    deployment.produce([*posts, build_deletion("p1", 10**6)])
    deployment.drain()
    assert deployment.get_state() == Reference(posts, friends).compute_state()
    with deployment.open_store() as store:
        assert CorrectionStore.open_current(store).undo(1) == 1
        asyncio.run(erasure.erase_users(deployment.settings, store, ["p1"]))


def test_state_with_numbers_in_exponent_notation_opens(deployment):
    posts = make_posts_ending_at_round_time()
    deployment.produce(posts)
    deployment.drain()
    with deployment.open_store() as store:
        fields = dict.fromkeys(["newest", "clock"], "1.7e+9")
        store.client.hset(store.format_key("{control}", "progress"), mapping=fields)
    assert deployment.get_status()["newest"] == posts[-1]["time"]
    posts.append(make_post(3, "cat", ROUND_TIME - START + 60))
    deployment.produce(posts[-1:])
    deployment.drain()
    deployment.assert_matches_reference(posts)


@pytest.mark.long
def test_round_times_on_redis_7_2_1(deploy, tmp_path, monkeypatch):
    executable = find_executable(REDIS._replace(version="7.2.1", min_major_version=99))
    monkeypatch.setenv("PATH", str(executable.parent), prepend=os.pathsep)
    with RedisServer(tmp_path) as server:
        deployment = deploy(redis=server.url)
        with deployment.open_store() as store:
            script = "redis.call('SET', KEYS[1], 1700000000) return redis.call('GET', KEYS[1])"
            assert store.client.eval(script, 1, "probe") == b"1.7e+9"
        posts = make_posts_ending_at_round_time()
        deployment.produce(posts)
        deployment.drain()
        deployment.assert_matches_reference(posts)
        assert b"e+9" not in deployment.dump_redis()


@pytest.mark.parametrize(
    "config",
    [
        {"rename-command": 'INFO ""'},
        {"rename-command": 'INFO ""\nrename-command ECHO INFO'},  # replies with no field
    ],
    ids=["no INFO", "no maxmemory"],
)
def test_server_without_memory_information_works(deploy, tmp_path, config):
    with RedisServer(tmp_path, config=config) as server:
        deployment = deploy(redis=server.url)
        posts = [make_post(1, "ana", sick=True), make_post(2, "ben", 60)]
        deployment.produce(posts)
        deployment.drain()
        deployment.assert_matches_reference(posts)


def test_unchanged_keys_are_renewed_only_while_the_stream_flows(deployment):
    deployment.start_worker()
    deployment.produce([make_post(1, "ana", sick=True), make_post(2, "ben", 60)])
    deployment.wait_until_drained()
    with deployment.open_store() as store:
        client, marker = store.client, store.format_key("{control}", "renewed")
        wait_until(lambda: client.exists(marker))
        patterns = ["risk:*", "at-risk", "sick", "cell:*", "states:*"]
        keys = [key for pattern in patterns for key in client.keys(store.format_key(pattern))]
        assert len(keys) >= 6
        # The TTLs as they would be almost 14 days after the last write.
        client.delete(marker)
        for key in keys:
            client.expire(key, 600)
        time.sleep(1.2)
        assert all(client.ttl(key) <= 600 for key in keys)
        deployment.produce([make_post(3, "cat", 120, at=PARK)])
        wait_until(lambda: all(client.ttl(key) > 13 * DAY for key in keys), 30, "the renewal")


def test_stream_that_resumes_after_the_retention_forces_a_reload(store, monkeypatch):
    renewer, started_at = ExpiryRenewer(store, [1], newest=100), time.time()
    monkeypatch.setattr(time, "time", lambda: started_at + 14 * DAY)
    renewer.renew_keys(100)
    with pytest.raises(StaleStateError, match="idle"):
        renewer.renew_keys(101)
