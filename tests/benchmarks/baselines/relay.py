"""A bare Kafka relay: it copies each probe from the tweets topic to the alerts topic."""

import asyncio

from aiokafka import AIOKafkaProducer

from broadstreet.settings import Settings
from broadstreet.worker.process_tuning import tune_allocator, tune_process
from tests.benchmarks.baselines.decode_only import create_tweets_consumer


async def main(settings):
    async with (
        create_tweets_consumer(settings) as consumer,
        AIOKafkaProducer(bootstrap_servers=settings.kafka, enable_idempotence=True) as producer,
    ):
        tune_allocator()
        tune_process()
        while True:
            for records in (await consumer.getmany(timeout_ms=100)).values():
                for record in records:
                    if b'"user":"probe' in record.value:
                        await producer.send(settings.topic("alerts"), record.value)


if __name__ == "__main__":
    asyncio.run(main(Settings.from_environment()))
