"""Several workers on a real three-node Redis Cluster."""

import json
from contextlib import closing

import pytest
import redis
from redis.crc import key_slot

from broadstreet.core.processes import create_temporary_directory
from broadstreet.local import RedisServer, find_free_port
from broadstreet.store.checkpoint import SHARD_COUNT
from broadstreet.store.connection import Store
from tests.support import servers
from tests.support.post_generators import generate_dense_dataset
from tests.support.servers import wait_until


def read_assignment(worker):
    lines = [json.loads(line) for line in worker.stderr.splitlines() if "Working on" in line]
    return lines[-1]


def test_three_workers_on_a_cluster_equal_one_on_one_redis(deploy, redis_cluster):
    posts, friends = generate_dense_dataset(
        13, days=3, user_count=400, posts_per_day=1500, cell_count=60
    )
    single, clustered = deploy(), deploy(redis=redis_cluster[0].url, partitions=8)
    clustered.settings = clustered.settings.replace(prefix=f"{clustered.settings.prefix}-clustered")
    workers = [clustered.start_worker(wait=False) for _ in range(3)]
    for worker in workers:
        worker.wait_for("Working on")
    wait_until(lambda: sum(len(read_assignment(each)["shards"]) for each in workers) == SHARD_COUNT)
    for deployment in (single, clustered):
        deployment.produce_friendships(friends)
        deployment.produce(posts)
    single.drain()
    clustered.wait_until_drained()

    clustered.assert_matches_reference(posts, friends, hourly=True)
    assert clustered.get_state() == single.get_state()
    assert clustered.run("areas", "--json").stdout == single.run("areas", "--json").stdout != ""
    assert all(
        len(read_assignment(worker)["shards"]) * 8 / SHARD_COUNT in (2, 3) for worker in workers
    )
    pattern = f"{clustered.settings.prefix}:*"
    keys = [len(redis.Redis.from_url(node.url).keys(pattern)) for node in redis_cluster]
    assert max(keys) < 1.3 * min(keys)
    clustered.run("forget", "p17")
    assert "p17" not in clustered.get_state()


@pytest.mark.parametrize(
    ("node", "loss"),
    [
        (0, "restart"),
        *(
            pytest.param(node, loss, marks=pytest.mark.long)
            for node, loss in [
                (1, "restart"),
                (2, "restart"),
                (0, "flush"),
                (1, "flush"),
                (2, "flush"),
            ]
        ),
    ],
)
def test_one_node_comes_back_empty(deploy, world, node, loss):
    posts, friends = world
    with create_temporary_directory() as directory, servers.start_redis_cluster(directory) as nodes:
        deployment = deploy(redis=nodes[node - 1].url)
        deployment.produce_friendships(friends)
        worker = deployment.start_worker()
        deployment.produce(posts[:400])
        deployment.wait_until_drained()
        state = deployment.get_state()

        if loss == "flush":
            redis.Redis.from_url(nodes[node].url).flushall()
        else:
            nodes[node].kill()
            nodes[node].start()
        wait_until(lambda: worker.stderr.count("Working on") > 1)
        deployment.wait_until_drained(60)
        assert deployment.get_state() == state
        worker.stop()

        deployment.produce(posts[400:])
        deployment.drain()  # from the windows in Redis only, so any missing fact would show
        deployment.assert_matches_reference(posts, friends, rebuilt=True)
        assert deployment.read_topic("rejects") == []


def test_per_key_calls_are_batched_by_node_and_follow_moved_slots(redis_settings, tmp_path):
    with (
        servers.start_redis_cluster(tmp_path) as nodes,
        closing(Store(redis_settings.replace(redis=nodes[0].url))) as store,
    ):
        clients = [redis.Redis.from_url(node.url) for node in nodes]
        # Each pair of keys shares a slot, and the second of a pair never exists.
        keys = [store.format_key("links", f"{{{number // 2}}}", number) for number in range(3000)]
        assert len(store.build_per_key_calls("links_count", keys)) == len(nodes)

        def add_friend_and_count(friend):
            store.run_per_key("links_apply", keys[::2], [friend] * 1500, [3] * 1500, [3] * 1500)
            return store.run_per_key("links_count", keys)

        assert add_friend_and_count("ana") == [1, 0] * 1500
        source, target = clients[:2]
        source_id, target_id = (client.execute_command("CLUSTER", "MYID") for client in clients[:2])
        [_, key, *_] = (key for key in keys[::2] if key_slot(key.encode()) < servers.SLOTS // 3)
        slot = key_slot(key.encode())
        target.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        source.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        moving = source.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 100)
        source.migrate(nodes[1].host, nodes[1].port, moving, 0, 5000)
        assert add_friend_and_count("ben") == [2, 0] * 1500
        for client in (target, source, clients[2]):
            client.execute_command("CLUSTER", "SETSLOT", slot, "NODE", target_id)
        assert add_friend_and_count("cat") == [3, 0] * 1500

        source.config_resetstat()
        assert add_friend_and_count("dan") == [4, 0] * 1500
        assert source.info("commandstats")["cmdstat_evalsha"]["calls"] == 2


@pytest.mark.long
def test_failover_of_the_configured_node(deploy, world, tmp_path):
    posts, friends = world
    config = {
        "cluster-enabled": "yes",
        "cluster-port": find_free_port(),
        "repl-diskless-sync-delay": 0,
    }
    with (
        servers.start_redis_cluster(tmp_path) as nodes,
        RedisServer(tmp_path / "replica", config=config) as replica,
    ):
        primary = nodes[0]
        clients = [redis.Redis.from_url(node.url) for node in (*nodes, replica)]
        primary_id = clients[0].execute_command("CLUSTER", "MYID")
        for client, node in zip(clients[:-1], nodes, strict=True):
            client.config_set("repl-diskless-sync-delay", 0)
            address = node.host, node.port, node.config["cluster-port"]
            clients[-1].execute_command("CLUSTER", "MEET", *address)
        wait_until(lambda: primary_id in clients[-1].execute_command("CLUSTER", "NODES"))
        clients[-1].execute_command("CLUSTER", "REPLICATE", primary_id)
        wait_until(lambda: clients[-1].info("replication").get("master_link_status") == "up")
        for client in clients:
            client.config_set("cluster-node-timeout", 1000)
        wait_until(lambda: all(b"slave" in c.execute_command("CLUSTER", "NODES") for c in clients))

        deployment = deploy(redis=primary.url)
        deployment.produce_friendships(friends)
        worker = deployment.start_worker()
        deployment.produce(posts[:400])
        deployment.wait_until_drained()
        primary.kill()
        wait_until(
            lambda: worker.stderr.count("Working on") > 1, description="the worker to reconnect"
        )
        deployment.produce(posts[400:])
        deployment.wait_until_drained()
        deployment.assert_matches_reference(posts, friends, rebuilt=True)

        # A new process knows only the nodes that it is given.
        deployment.settings = deployment.settings.replace(redis=f"{primary.url},{nodes[1].url}")
        assert json.loads(deployment.run("status", "--json").stdout)["workers"] == 1
