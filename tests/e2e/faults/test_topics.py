"""Input as other producers and administrators really make it."""

import asyncio
import json
import signal
import struct

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewPartitions, NewTopic, RecordsToDelete
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy

from broadstreet.core.processes import create_temporary_directory
from broadstreet.kafka import clients
from broadstreet.kafka.metadata import MetadataReader
from broadstreet.kafka.topics import ensure_topics
from broadstreet.local import KafkaServer
from tests.reference import HOUR, Reference
from tests.support.deployment import FAST_SETTINGS, Deployment, encode_record
from tests.support.post_generators import make_post
from tests.support.servers import wait_until

long = pytest.mark.long


def run_admin_request(settings, action):
    async def run():
        async with clients.open_admin(settings) as admin:
            await action(admin)

    asyncio.run(run())


def test_all_four_codecs(deployment, world):
    posts, _ = world
    for partition, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        deployment.produce(posts[partition::4], partition=partition, compression_type=codec)
    deployment.drain()
    deployment.assert_matches_reference(posts, hourly=True)


def test_only_committed_transactions_count_and_their_markers_hold_nothing(deployment, world):
    posts, _ = world
    settings = deployment.settings

    async def produce():
        options = {"bootstrap_servers": settings.kafka, "transactional_id": settings.prefix}
        async with AIOKafkaProducer(**options) as producer:
            for start in range(0, len(posts), 200):
                part = posts[start : start + 200]
                aborted = [each | {"id": f"x{each['id']}", "sick": True} for each in part]
                for records, end in ((part, "commit"), (aborted, "abort")):
                    await producer.begin_transaction()
                    for record in records:
                        await producer.send(settings.topic("tweets"), encode_record(record))
                    await producer.flush()
                    await getattr(producer, f"{end}_transaction")()

    asyncio.run(produce())
    deployment.drain()
    deployment.assert_matches_reference(posts, hourly=True)


@pytest.mark.long
def test_a_compacted_topic(settings, world):
    posts, _ = world
    with (
        create_temporary_directory() as directory,
        KafkaServer(directory, config={"log.cleaner.backoff.ms": 100}) as kafka,
    ):
        settings = settings.replace(kafka=kafka.address, partitions=1, **FAST_SETTINGS)
        config = {
            "cleanup.policy": "compact",
            "segment.ms": "100",
            "min.cleanable.dirty.ratio": "0",
        }
        topic = NewTopic(settings.topic("tweets"), 1, 1, topic_configs=config)
        run_admin_request(settings, lambda admin: admin.create_topics([topic]))
        deployment = Deployment(settings)

        async def produce(records):
            async with clients.open_producer(settings) as producer:
                for record in records:
                    await producer.send(topic.name, encode_record(record), record["id"].encode())

        asyncio.run(produce([copy for each in posts for copy in (each | {"sick": True}, each)]))

        def is_compacted():
            asyncio.run(produce(posts[-1:]))  # rolls the segment
            return len(deployment.read_topic("tweets")) < len(posts) + 20

        wait_until(is_compacted, description="compaction")
        deployment.drain()
        deployment.assert_matches_reference(posts, hourly=True)


def has_empty_control_batch(log_directory):
    for segment in log_directory.glob("*.log"):
        data = segment.read_bytes()
        while len(data) >= 61:
            length, attributes, record_count = struct.unpack_from(">8xi9xh34xi", data)
            if attributes & 0x20 and not record_count:
                return True
            data = data[12 + length :]
    return False


@pytest.mark.long
def test_a_transaction_marker_that_compaction_has_emptied(settings):
    with (
        create_temporary_directory() as directory,
        KafkaServer(directory, config={"log.cleaner.backoff.ms": 100}) as kafka,
    ):
        settings = settings.replace(kafka=kafka.address, partitions=1, **FAST_SETTINGS)
        config = {
            "cleanup.policy": "compact",
            "segment.ms": "100",
            "delete.retention.ms": "1",
            "min.cleanable.dirty.ratio": "0",
        }
        topic = NewTopic(settings.topic("tweets"), 1, 1, topic_configs=config)
        run_admin_request(settings, lambda admin: admin.create_topics([topic]))
        deployment, record = Deployment(settings), make_post(1, "ana", sick=True)

        async def produce_until_compacted():
            # Kafka keeps a marker's batch only if it is all that records the producer's epoch.
            async with clients.open_producer(settings, transactional_id="t") as fenced_producer:
                await fenced_producer.begin_transaction()
                await fenced_producer.send_and_wait(topic.name, b"aborted", b"key")
                async with clients.open_producer(settings, transactional_id="t"):
                    pass  # aborts that transaction, under a new epoch
            async with clients.open_producer(settings) as producer, asyncio.timeout(60):
                while not has_empty_control_batch(directory / "data" / f"{topic.name}-0"):
                    await producer.send_and_wait(topic.name, encode_record(record), b"key")
                    await asyncio.sleep(0.3)

        asyncio.run(produce_until_compacted())
        deployment.drain()
        deployment.assert_matches_reference([record])


def recreate_topic(deployment, name, partition_count):
    settings = deployment.settings = deployment.settings.replace(partitions=partition_count)
    topics = [settings.topic(name)]

    async def delete_and_create():
        async with (
            clients.open_admin(settings) as admin,
            clients.open_consumer(settings) as consumer,
        ):
            reader = MetadataReader(consumer)
            old_metadata = await reader.read_topics(topics)
            await admin.delete_topics(topics)
            while await reader.read_topics(topics) == old_metadata:
                await asyncio.sleep(0.02)
        await ensure_topics(settings, (name,))

    asyncio.run(delete_and_create())


@pytest.mark.parametrize(
    ("old_count", "partition_count"), [(100, 4), (500, 2), pytest.param(100, 8, marks=long)]
)
def test_a_topic_created_again_is_read_from_its_start(
    deployment, world, old_count, partition_count
):
    posts, friends = world
    deployment.produce_friendships(friends[:10])
    deployment.produce(posts[:old_count])
    deployment.drain()
    recreate_topic(deployment, "tweets", partition_count)
    recreate_topic(deployment, "follows", partition_count)
    deployment.produce_friendships(friends[10:])
    deployment.produce(posts[old_count:])
    deployment.drain()
    assert deployment.get_state() == Reference(posts, friends).compute_state()
    assert deployment.get_status()["counts"]["posts"] == len(posts)
    assert deployment.read_topic("rejects") == []


@pytest.mark.parametrize("suspended", [False, pytest.param(True, marks=long)])
def test_a_topic_created_again_under_a_running_worker(deploy, world, suspended):
    """A suspended worker never sees the topic missing, or shorter than its offsets."""
    deployment, (posts, _) = deploy(session_seconds=20 if suspended else 3), world
    worker = deployment.start_worker()
    deployment.produce(posts[:100])
    deployment.wait_until_drained()
    if suspended:
        worker.signal(signal.SIGSTOP)
    recreate_topic(deployment, "tweets", 4)
    deployment.produce(posts[100:])
    worker.signal(signal.SIGCONT)
    worker.wait_for("reading from its start")
    deployment.wait_until_drained()
    deployment.assert_matches_reference(posts)
    assert deployment.get_status()["counts"]["posts"] == len(posts)


def test_a_quarantined_post_outlives_its_partition(deployment, world):
    posts, _ = world
    outlier = make_post(9000, "early", 3 * 24 * HOUR, sick=True)
    deployment.produce([*posts[:50], outlier], partition=3)
    deployment.drain()
    assert deployment.get_status()["quarantined"] == 1
    recreate_topic(deployment, "tweets", 2)
    deployment.produce(posts[50:])
    deployment.drain()
    assert deployment.get_status()["quarantined"] == 0
    assert deployment.get_state() == Reference([*posts, outlier]).compute_state()


def test_a_compacted_rejects_topic_accepts_rejects(settings):
    config = {"cleanup.policy": "compact"}
    topic = NewTopic(settings.topic("rejects"), 1, 1, topic_configs=config)
    run_admin_request(settings, lambda admin: admin.create_topics([topic]))
    deployment = Deployment(settings.replace(**FAST_SETTINGS))
    deployment.produce([b"{", make_post(1, "ana", sick=True)])
    deployment.drain()
    assert [reject["reason"] for reject in deployment.read_topic("rejects")] == ["bad_json"]
    assert deployment.get_state()["ana"]["level"] == "sick"


@long
def test_an_output_topic_created_again_with_fewer_partitions(deployment, world):
    posts, _ = world
    worker = deployment.start_worker()
    deployment.produce(posts[:300])
    deployment.wait_until_drained()
    recreate_topic(deployment, "risk", 1)
    deployment.produce(posts[300:])
    deployment.wait_until_drained(120)
    assert worker.running
    assert deployment.get_state() == Reference(posts, ()).compute_state()


def test_pages_of_3_mb_are_accepted_and_read(deployment, world):
    posts, _ = world
    padding = {"text": "x" * (3_000_000 * 4 // len(posts))}
    pages = [json.dumps([each | padding for each in posts[n::4]]).encode() for n in range(4)]
    assert min(map(len, pages)) > 3_000_000
    deployment.produce(pages, max_request_size=4_000_000)
    deployment.drain()
    assert deployment.get_state() == Reference(posts, ()).compute_state()


def test_offsets_past_retention_are_reported_and_passed(deployment, world):
    posts, _ = world
    deployment.produce(posts[:100], partition=0)
    deployment.drain()
    deployment.produce(posts[100:], partition=0)
    deletions = {TopicPartition(deployment.settings.topic("tweets"), 0): RecordsToDelete(150)}
    run_admin_request(deployment.settings, lambda admin: admin.delete_records(deletions))
    deployment.drain()
    deployment.assert_matches_reference(posts[:100] + posts[150:])
    [reject] = deployment.read_topic("rejects")
    assert (reject["reason"], reject["offset"]) == ("unreadable_offsets", 100)


def test_a_flood_of_bad_records(deployment, world):
    posts, _ = world
    bad = [
        b"{",
        b"\xff\xfe",
        b"[" * 5000,
        b'{"user": "x"}',
        b"3",
        make_post(0, "x") | {"lat": 91},
    ] * 5
    deployment.produce([record for each in posts for record in (*bad, each)])
    deployment.drain()
    deployment.assert_matches_reference(posts, hourly=True)
    rejects = {(each["partition"], each["offset"]) for each in deployment.read_topic("rejects")}
    assert len(rejects) == sum(deployment.get_status()["rejects"].values()) == len(posts) * len(bad)


@pytest.mark.long
def test_partitions_added_while_the_worker_runs(deploy, world):
    posts, _ = world
    deployment = deploy(partitions=2)
    deployment.start_worker()
    deployment.produce(posts[:100])
    deployment.wait_until_drained()
    new_partitions = {deployment.settings.topic("tweets"): NewPartitions(4)}
    run_admin_request(deployment.settings, lambda admin: admin.create_partitions(new_partitions))
    deployment.settings = deployment.settings.replace(partitions=4)
    deployment.produce(posts[100:])
    deployment.wait_until_drained(60)
    deployment.assert_matches_reference(posts)
    assert deployment.read_topic("rejects") == []


def test_a_header_whose_name_is_not_utf8_loses_nothing(deployment):
    class Latin1(str):
        def encode(self, *_):
            return super().encode("latin-1")

    async def produce(topic, *records):
        async with clients.open_producer(deployment.settings) as producer:
            batch, gzip = producer.create_batch(), 1
            batch._builder = _DefaultRecordBatchBuilderPy(2, gzip, 0, -1, -1, 0, 10_000)
            for record in records:
                headers = [(Latin1("café"), b"")]
                batch.append(key=None, value=encode_record(record), timestamp=None, headers=headers)
            await (await producer.send_batch(batch, deployment.settings.topic(topic), partition=0))

    asyncio.run(produce("tweets", make_post(1, "ana", sick=True), make_post(2, "ben", sick=True)))
    asyncio.run(produce("labels", {"text": "got the zorp", "sick": True}))
    deployment.drain()
    assert [state["level"] for state in deployment.get_state().values()] == ["sick", "sick"]


def test_records_with_no_timestamp(deployment):
    async def produce():
        async with clients.open_producer(deployment.settings) as producer:
            value = encode_record(make_post(1, "ana", sick=True))
            await producer.send(deployment.settings.topic("tweets"), value, timestamp_ms=-1)

    asyncio.run(produce())
    deployment.drain()
    assert deployment.get_state()["ana"]["level"] == "sick"
