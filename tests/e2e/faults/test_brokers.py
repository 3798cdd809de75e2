"""Clusters of three brokers, and brokers with restrictions."""

import asyncio
import os
import signal

import pytest
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from broadstreet.core.errors import UserError
from broadstreet.core.processes import create_temporary_directory
from broadstreet.kafka import clients
from broadstreet.kafka.topics import ensure_topics
from tests.support.deployment import FAST_SETTINGS, Deployment
from tests.support.kafka_clusters import RestrictedKafka, start_cluster
from tests.support.servers import wait_until

long = pytest.mark.long


async def find_coordinator(settings):
    async with clients.open_admin(settings) as admin:
        return await admin.find_coordinator(settings.prefix)


@pytest.mark.parametrize(
    ("signal_number", "role"),
    [
        (signal.SIGSTOP, "coordinator"),
        pytest.param(signal.SIGSTOP, "other", marks=long),
        pytest.param(signal.SIGKILL, "coordinator", marks=long),
        pytest.param(signal.SIGTERM, "coordinator", marks=long),
    ],
)
def test_one_broker_of_three_fails(redis_settings, cli, world, signal_number, role):
    posts, friends = world
    with create_temporary_directory() as directory, start_cluster(directory) as nodes:
        addresses = ",".join(node.address for node in nodes.values())
        settings = redis_settings.replace(kafka=addresses, partitions=3, **FAST_SETTINGS)
        deployment = Deployment(settings, cli)
        deployment.produce_friendships(friends)
        deployment.produce(posts[:300])
        worker = deployment.start_worker()
        deployment.wait_until_drained()

        node_id = asyncio.run(find_coordinator(settings))
        failed = nodes.pop(node_id if role == "coordinator" else node_id % 3 + 1)
        os.kill(failed.pid, signal_number)
        # Only the worker keeps the failed broker's address.
        addresses = ",".join(node.address for node in nodes.values())
        deployment.settings = settings.replace(kafka=addresses)
        wait_until(lambda: is_fenced(deployment.settings, nodes))
        deployment.produce(posts[300:])
        deployment.wait_until_drained(30)  # aiokafka's default request timeout is 40 s
        deployment.assert_matches_reference(posts, friends)
        assert deployment.get_status()["counts"]["posts"] == len(posts)
        worker.signal()
        assert worker.wait(10) == 0


def is_fenced(settings, live_nodes):
    """Return whether the cluster lists `live_nodes` alone."""

    async def read_node_ids():
        async with clients.open_producer(settings) as producer:
            return {broker.nodeId for broker in producer.client.cluster.brokers()}

    return asyncio.run(read_node_ids()) == live_nodes.keys()


@pytest.fixture(scope="module")
def restricted_kafka():
    with create_temporary_directory() as directory, RestrictedKafka(directory) as server:
        yield server
        server.kill()


@pytest.fixture
def restricted_settings(redis_settings, restricted_kafka):
    return redis_settings.replace(kafka=restricted_kafka.address, partitions=1)


async def read_overridden_keys(settings, name):
    resource = ConfigResource(ConfigResourceType.TOPIC, settings.topic(name))
    async with clients.open_admin(settings) as admin:
        [response] = await admin.describe_configs([resource])
    topic_level = 1
    return {entry[0] for entry in response.resources[0][4] if entry[3] == topic_level}


@long
@pytest.mark.parametrize(
    "keys", [["segment.ms"], ["max.message.bytes"], ["max.message.bytes", "segment.ms"]]
)
def test_a_topic_is_created_without_what_the_broker_rejects(restricted_settings, keys, caplog):
    settings = restricted_settings.replace(prefix="-".join(keys))
    asyncio.run(ensure_topics(settings))
    required = {"cleanup.policy", "retention.ms", "message.timestamp.type"}
    expected = required | {"segment.ms", "max.message.bytes"} - set(keys)
    assert asyncio.run(read_overridden_keys(settings, "tweets")) == expected
    assert f"tweets was created with Kafka's default {' and '.join(keys)}:" in caplog.text


@long
def test_no_topic_is_created_without_its_retention(restricted_settings):
    with pytest.raises(UserError, match=r"retention\.ms may not be set.*RETENTION_DAYS=14"):
        asyncio.run(ensure_topics(restricted_settings.replace(prefix="retention.ms")))


@long
def test_a_session_timeout_under_the_minimum_ends_the_worker(restricted_settings, cli):
    worker = Deployment(restricted_settings, cli).start_worker(wait=False, session_seconds=3)
    assert worker.wait() == 1
    assert "BROADSTREET_SESSION_SECONDS=3 " in worker.stderr.splitlines()[-1]


def test_an_output_topic_that_rejects_every_batch_ends_the_worker(settings, world):
    async def create_topic():
        topic = NewTopic(settings.topic("risk"), 1, 1, topic_configs={"max.message.bytes": "100"})
        async with clients.open_admin(settings) as admin:
            await admin.create_topics([topic])

    asyncio.run(create_topic())
    deployment = Deployment(settings)
    deployment.produce(world[0])
    with pytest.raises(UserError, match=r"raise max\.message\.bytes"):
        deployment.drain()
