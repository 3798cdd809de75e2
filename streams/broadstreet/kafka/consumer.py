"""Reading the partitions of topics, and their start and end offsets."""

import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from aiokafka import TopicPartition, errors

from broadstreet.kafka import clients
from broadstreet.kafka.metadata import MetadataReader, TopicMetadata
from broadstreet.kafka.patches.lifecycle import get_network_client
from broadstreet.schema.partitions import InputPartition
from broadstreet.settings import Settings

INPUT_TOPICS = ("tweets", "follows")

_SESSIONS_PER_TIMEOUT = 3  # long enough for a cluster to replace a failed leader


async def list_partitions(consumer: Any, topic: str) -> list[Any]:
    """Return the current `TopicPartition`s of `topic`, or none. Creates no topic."""
    await get_network_client(consumer).force_metadata_update()
    indices = sorted(consumer.partitions_for_topic(topic) or ())
    return [TopicPartition(topic, index) for index in indices]


class OffsetReader:
    """Reads the input topics' offsets. Its `consumer` never fetches, so no long poll delays it."""

    def __init__(self, settings: Settings, consumer: Any) -> None:
        self._settings, self._consumer = settings, consumer
        self._metadata = MetadataReader(consumer)
        self._checked_at = 0.0
        self.topics: dict[str, TopicMetadata] = {}  # those of INPUT_TOPICS that exist
        self.partitions: list[InputPartition] = []

    @staticmethod
    def open_client(settings: Settings) -> AbstractAsyncContextManager[Any]:
        return clients.open_consumer(
            settings,
            isolation_level="read_committed",
            request_timeout_ms=clients.get_worker_timeout_ms(settings),
        )

    async def refresh_partitions(self) -> list[InputPartition]:
        """Update `topics` and `partitions`, which the other methods use, and return the latter."""
        self.topics = await self._read_topics()
        self.partitions = [
            InputPartition(name, index)
            for name, topic in self.topics.items()
            for index in range(topic.partition_count)
        ]
        return self.partitions

    async def check_topics(self, max_age_s: float = 0) -> None:
        """Raise `KafkaUnavailableError` if a topic has changed since `refresh_partitions`.

        Sends no request if the last one is at most `max_age_s` old.
        """
        if time.monotonic() - self._checked_at <= max_age_s:
            return
        topics = await self._read_topics()
        for name in INPUT_TOPICS:
            if topics.get(name) != self.topics.get(name):
                topic = self._settings.topic(name)
                raise clients.KafkaUnavailableError(
                    f"topic {topic} was deleted, created again or given partitions"
                )

    async def read_start_offsets(self) -> dict[InputPartition, int]:
        return await self._read_offsets(self._consumer.beginning_offsets)

    async def read_end_offsets(self) -> dict[InputPartition, int]:
        """Return each partition's last stable offset, which precedes any open transaction."""
        return await self._read_offsets(self._consumer.end_offsets)

    async def _read_topics(self) -> dict[str, TopicMetadata]:
        requested_at = time.monotonic()
        names = {self._settings.topic(name): name for name in INPUT_TOPICS}
        metadata = await self._metadata.read_topics(names)
        self._checked_at = requested_at
        return {name: metadata[topic] for topic, name in names.items() if topic in metadata}

    async def _read_offsets(
        self, request_offsets: Callable[[list[Any]], Awaitable[dict[Any, int]]]
    ) -> dict[InputPartition, int]:
        requested = [
            TopicPartition(self._settings.topic(name), index) for name, index in self.partitions
        ]
        deadline = time.monotonic() + _SESSIONS_PER_TIMEOUT * self._settings.session_seconds
        while True:
            try:
                offsets = await request_offsets(requested)
            except errors.KafkaTimeoutError:
                if time.monotonic() > deadline:
                    raise
            else:
                return dict(zip(self.partitions, map(offsets.__getitem__, requested), strict=True))
