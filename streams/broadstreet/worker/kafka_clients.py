"""A worker's three Kafka clients, which last across sessions until a Kafka error."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from broadstreet.kafka import clients
from broadstreet.kafka.consumer import OffsetReader
from broadstreet.kafka.consumer_group import GroupConsumer
from broadstreet.kafka.producer import PRODUCER_OPTIONS, BatchProducer
from broadstreet.settings import Settings


class KafkaClients(NamedTuple):
    consumer: GroupConsumer
    offset_reader: OffsetReader
    producer: BatchProducer


@asynccontextmanager
async def open_kafka_clients(settings: Settings) -> AsyncIterator[KafkaClients]:
    """Connect and join the consumer group. Errors and timeouts in the block become `UserError`."""
    timeout_ms = clients.get_worker_timeout_ms(settings)
    async with (
        clients.open_producer(
            settings, request_timeout_ms=timeout_ms, **PRODUCER_OPTIONS
        ) as producer,
        OffsetReader.open_client(settings) as offset_consumer,
        GroupConsumer.open_client(settings) as group_consumer,
    ):
        try:
            yield KafkaClients(
                GroupConsumer(settings, group_consumer),
                OffsetReader(settings, offset_consumer),
                BatchProducer(settings, producer),
            )
        except TimeoutError:
            raise clients.KafkaUnavailableError(f"Kafka at {settings.kafka} timed out") from None
