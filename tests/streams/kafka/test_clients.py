"""Clients stop cleanly, whatever state they are in."""

import asyncio

import pytest
from aiokafka import TopicPartition

from broadstreet.kafka import clients
from broadstreet.kafka.topics import ensure_topics
from broadstreet.local import KafkaServer
from broadstreet.settings import Settings


async def find_leaked_tasks():
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    return tasks and (await asyncio.wait(tasks, timeout=5))[1]


@pytest.mark.parametrize(
    "client", [clients.open_admin, clients.open_producer, clients.open_consumer]
)
def test_a_client_stopped_at_once_leaves_nothing_running(settings, client):
    async def run():
        async with client(settings):
            pass
        return await find_leaked_tasks()

    assert not asyncio.run(run())


def test_a_consumer_stopped_with_kafka_down_leaves_nothing_running(tmp_path):
    async def run(settings):
        await ensure_topics(settings, ("labels",))
        async with clients.open_consumer(settings) as consumer:
            consumer.assign([TopicPartition(settings.topic("labels"), 0)])
            await consumer.getmany(timeout_ms=100)
            kafka.kill()
            await consumer.getmany(timeout_ms=300)
        return await find_leaked_tasks()

    with KafkaServer(tmp_path) as kafka:
        assert not asyncio.run(run(Settings(kafka=kafka.address)))


@pytest.mark.parametrize("in_group", [False, True])
@pytest.mark.parametrize("loop_iterations", [0, 2, 5])
def test_being_cancelled_while_a_client_stops_is_not_lost(settings, loop_iterations, in_group):
    async def use_consumer(exiting):
        await ensure_topics(settings, ("labels",))
        group = settings.prefix if in_group else None
        async with clients.open_consumer(settings, settings.topic("labels"), group_id=group):
            await asyncio.sleep(0.01)
            exiting.set()
        await asyncio.sleep(5)

    async def run():
        exiting = asyncio.Event()
        task = asyncio.create_task(use_consumer(exiting))
        await asyncio.wait_for(exiting.wait(), 60)
        for _ in range(loop_iterations):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled(), await find_leaked_tasks()

    assert asyncio.run(run()) == (True, set())
