import asyncio
import time

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from msgspec.structs import force_setattr

from broadstreet.core.errors import UserError
from broadstreet.kafka import clients
from broadstreet.kafka.topics import OPTIONAL_TOPICS, SCALED_TOPICS, TOPICS, ensure_topics
from broadstreet.local import KafkaServer
from broadstreet.settings import Settings


async def partition_counts(settings):
    async with clients.open_admin(settings) as admin:
        return {
            topic["topic"].removeprefix(settings.topic("")): len(topic["partitions"])
            for topic in await admin.describe_topics()
            if topic["topic"].startswith(settings.prefix)
        }


def test_racing_workers_all_get_the_topics(settings):
    async def create_concurrently():
        await asyncio.gather(*(ensure_topics(settings.replace(partitions=3)) for _ in range(6)))
        return await partition_counts(settings)

    expected = {name: 3 if name in SCALED_TOPICS else 1 for name in TOPICS + OPTIONAL_TOPICS}
    assert asyncio.run(create_concurrently()) == expected
    assert (expected["tweets"], expected["follows"]) == (3, 1)


def test_an_existing_topic_is_left_as_it_is(settings):
    async def run():
        async with clients.open_admin(settings) as admin:
            await admin.create_topics([NewTopic(settings.topic("tweets"), 2, 1)])
        await ensure_topics(settings, ("tweets", "follows"))
        return await partition_counts(settings)

    assert asyncio.run(run()) == {"tweets": 2, "follows": 1}


def test_retention_is_finite_and_counts_from_arrival(settings):
    topic = settings.topic("labels")

    async def run():
        await ensure_topics(settings.replace(retention_days=7), ("labels",))
        async with clients.open_producer(settings) as producer:
            await producer.send_and_wait(topic, b"{}", timestamp_ms=1_274_191_500_000)
        async with clients.open_consumer(settings, auto_offset_reset="earliest") as consumer:
            consumer.assign([TopicPartition(topic, 0)])
            record = await consumer.getone()
        async with clients.open_admin(settings) as admin:
            [reply] = await admin.describe_configs(
                [ConfigResource(ConfigResourceType.TOPIC, topic)]
            )
        return record, {entry[0]: entry[1] for entry in reply.resources[0][4]}

    record, config = asyncio.run(run())
    assert record.timestamp / 1000 == pytest.approx(time.time(), abs=300)
    assert int(config["retention.ms"]) == 7 * 86_400_000
    assert int(config["segment.ms"]) == 43_200_000


@pytest.mark.long
def test_a_quiet_topic_drops_its_records_when_they_expire(tmp_path):
    async def run(settings):
        partition = TopicPartition(settings.topic("labels"), 0)
        await ensure_topics(settings, ("labels",))
        async with clients.open_producer(settings) as producer:
            await producer.send_and_wait(partition.topic, b"{}", timestamp_ms=4_000_000_000_000)
        async with clients.open_consumer(settings) as consumer, asyncio.timeout(60):
            while not (first := (await consumer.beginning_offsets([partition]))[partition]):
                await asyncio.sleep(0.2)
        return first

    frequent_checks = {"log.retention.check.interval.ms": 200, "log.initial.task.delay.ms": 0}
    with KafkaServer(tmp_path, config=frequent_checks) as kafka:
        settings = Settings(kafka=kafka.address)
        force_setattr(settings, "retention_days", 2 / 86_400)  # shorter than the rules allow
        assert asyncio.run(run(settings)) == 1


def test_a_topic_that_kafka_refuses_is_named(settings):
    """Kafka treats a dot and an underscore as the same character."""
    asyncio.run(ensure_topics(settings.replace(prefix=f"{settings.prefix}.a"), ("labels",)))
    with pytest.raises(UserError, match=r"cannot create .*_a\.labels: .*collides"):
        asyncio.run(ensure_topics(settings.replace(prefix=f"{settings.prefix}_a"), ("labels",)))


def test_kafka_being_down_is_a_transient_error(redis_settings):
    with pytest.raises(clients.KafkaUnavailableError, match=r"cannot reach Kafka.*broadstreet up"):
        asyncio.run(ensure_topics(redis_settings))
