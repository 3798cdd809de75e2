"""The patches of aiokafka fit the installed version, and affect only our clients."""

import asyncio
import inspect
import random
import subprocess
import sys
import zlib

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.client import AIOKafkaClient
from aiokafka.consumer.fetcher import Fetcher, FetchResult, PartitionRecords
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.producer.sender import Sender
from aiokafka.protocol.api import Request
from aiokafka.record.default_records import _DefaultRecordBatchPy

from broadstreet.kafka import clients
from broadstreet.kafka.topics import ensure_topics

CHECKSUMS = {
    AIOKafkaClient.close: 0x3513298E,
    AIOKafkaClient.force_metadata_update: 0x45B203B0,
    AIOKafkaClient.send: 0xF748CFE3,
    AIOKafkaConsumer.start: 0x64A2EB69,
    AIOKafkaConsumer.stop: 0x467D1395,
    AIOKafkaProducer.stop: 0x63CCDAAE,
    Fetcher._proc_fetch_request: 0xE0987FFA,
    Fetcher.close: 0xBA6F3FD5,
    FetchResult: 0xB011FF2B,
    GroupCoordinator.close: 0xD280CD82,
    PartitionRecords: 0x70DA6AF2,
    Request: 0xB5AEE98C,
    Sender.close: 0xA18B3204,
    _DefaultRecordBatchPy: 0xD85A8C2F,
}


@pytest.mark.parametrize("dependency", CHECKSUMS, ids=lambda each: each.__qualname__)
def test_the_code_under_a_patch_is_unchanged(dependency):
    """If this fails, compare the new code with kafka/patches, and then update the checksum."""
    assert zlib.crc32(inspect.getsource(dependency).encode()) == CHECKSUMS[dependency]


def test_opening_our_clients_leaves_aiokafka_unmodified(settings):
    script = f"""
import asyncio, sys, aiokafka.admin

def list_attributes():
    modules = [each for name, each in sys.modules.items() if name.startswith("aiokafka")]
    classes = [each for module in modules for each in vars(module).values() if type(each) is type]
    items = [(each, *item) for each in modules + classes for item in vars(each).items()]
    return {{(owner, name, id(value)) for owner, name, value in items}}

async def open_clients():
    from broadstreet.kafka import clients
    from broadstreet.settings import Settings
    settings = Settings(kafka="{settings.kafka}")
    async with clients.open_consumer(settings), clients.open_consumer(settings, raw_batches=True):
        pass

before = list_attributes()
asyncio.run(open_clients())
assert len(before) > 500 and before <= list_attributes()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_raw_batches_equal_the_records_of_a_stock_consumer(settings):
    rng, topic = random.Random(0), settings.topic("labels")
    expected = [rng.randbytes(rng.choice([10, 10, 65_000, 900_000])) for _ in range(30)]

    async def read_both_ways():
        await ensure_topics(settings, ("labels",))
        async with clients.open_producer(settings, max_batch_size=1_000_000) as producer:
            await asyncio.gather(*[await producer.send(topic, value) for value in expected])
        options = {"auto_offset_reset": "earliest"}
        async with (
            clients.open_consumer(settings, topic, raw_batches=True, **options) as raw_consumer,
            AIOKafkaConsumer(topic, bootstrap_servers=settings.kafka, **options) as stock_consumer,
        ):
            raw_consumer.seek(*raw_consumer.assignment(), 1)  # within the first batch
            records = []
            while len(records) < len(expected) - 1:
                records += (await raw_consumer.getone()).read_new_records()
            stock_values = [(await stock_consumer.getone()).value for _ in expected]
            return [record.value for record in records], stock_values

    assert asyncio.run(asyncio.wait_for(read_both_ways(), 60)) == (expected[1:], expected)
