"""The decode-only baseline: aiokafka reads the topic, and msgspec decodes it."""

import asyncio

from aiokafka import AIOKafkaConsumer, TopicPartition

from broadstreet.core.timestamps import format_time
from broadstreet.settings import Settings
from broadstreet.store.connection import Store
from broadstreet.worker.process_tuning import tune_allocator, tune_process
from tests.benchmarks.baselines.records import Record, decode


def create_tweets_consumer(settings):
    consumer = AIOKafkaConsumer(
        bootstrap_servers=settings.kafka,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        fetch_max_wait_ms=100,
    )
    topic = settings.topic("tweets")
    consumer.assign([TopicPartition(topic, number) for number in range(settings.partitions)])
    return consumer


async def main(settings):
    store, heads = Store(settings), [0] * settings.partitions
    async with create_tweets_consumer(settings) as consumer:
        tune_allocator()
        tune_process()
        while True:
            for source, records in (await consumer.getmany(timeout_ms=100)).items():
                posts = [decode(record.value) for record in records]
                _, _, [heads[source.partition]], *_ = Record.to_columns(posts[-1:])
            store.client.set(store.format_key("clock"), format_time(min(heads)))


if __name__ == "__main__":
    asyncio.run(main(Settings.from_environment()))
