"""Membership of the workers' consumer group, and fetching from the assigned partitions."""

import asyncio
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from itertools import chain, repeat, zip_longest
from typing import Any

from aiokafka import ConsumerRebalanceListener, errors
from aiokafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor

from broadstreet.kafka import clients
from broadstreet.kafka.consumer import INPUT_TOPICS
from broadstreet.kafka.patches.batch_reader import RawRecordBatch
from broadstreet.schema.partitions import InputPartition
from broadstreet.settings import Settings

type FetchedBatch = tuple[InputPartition, RawRecordBatch]

FETCH_BYTES = 8 << 20
POLL_MS = 100

_POSITION_ERRORS = (errors.NoOffsetForPartitionError, errors.OffsetOutOfRangeError)
_COMMIT_ERRORS = (  # the group is rebalancing, or the topic was deleted
    errors.CommitFailedError,
    errors.IllegalStateError,
    errors.UnknownTopicOrPartitionError,
)


class GroupConsumer(ConsumerRebalanceListener):  # type: ignore[misc]
    """A member of the group. The caller supplies its offsets, and commits are only for monitors.

    A rebalance does not wait for the caller, since leases in Redis order the handover. From a
    revocation until the next `wait_for_assignment`, `fetch_batches` blocks and the other methods
    do nothing.
    """

    def __init__(self, settings: Settings, consumer: Any) -> None:
        self._consumer, self._topic_prefix = consumer, settings.topic("")
        self._latest_assignment: dict[InputPartition, Any] | None = None
        self._partitions: dict[InputPartition, Any] = {}  # the assignment that the caller has
        self._buffer: deque[FetchedBatch] = deque()
        self._offsets: dict[InputPartition, int] = {}
        consumer.subscribe([settings.topic(name) for name in INPUT_TOPICS], listener=self)

    @staticmethod
    def open_client(settings: Settings) -> AbstractAsyncContextManager[Any]:
        class Assignor(StickyPartitionAssignor):  # type: ignore[misc]
            """aiokafka stores a member's last assignment on the class."""

        session_ms = round(settings.session_seconds * 1000)
        return clients.open_consumer(
            settings,
            raw_batches=True,
            group_id=settings.prefix,
            partition_assignment_strategy=[Assignor],
            enable_auto_commit=False,
            auto_offset_reset="none",  # a gap must be reported, not skipped
            isolation_level="read_committed",
            request_timeout_ms=clients.get_worker_timeout_ms(settings),
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=session_ms // 10,
            max_poll_interval_ms=(1 << 31) - 1,  # a long load must not cause a rebalance
            fetch_max_bytes=FETCH_BYTES,
            fetch_max_wait_ms=POLL_MS,
            metadata_max_age_ms=30_000,
        )

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        self._latest_assignment = {self._to_input_partition(each): each for each in assigned}
        self._consumer.pause(*self._latest_assignment.values())

    def on_partitions_revoked(self, revoked: Iterable[Any]) -> None:
        self._latest_assignment = None

    @property
    def is_revoked(self) -> bool:
        """Whether a rebalance has begun since `wait_for_assignment` returned."""
        return self._partitions is not self._latest_assignment

    @property
    def has_backlog(self) -> bool:
        """Whether another fetch would return records at once."""
        paused = self._consumer.paused()
        return any(
            (self._consumer.last_stable_offset(each) or 0) > self._offsets[partition]
            for partition, each in self._partitions.items()
            if each not in paused
        )

    async def wait_for_assignment(self) -> list[InputPartition]:
        """Return the assigned partitions, which stay paused until `pause_partitions`."""
        while self._latest_assignment is None:
            with suppress(*_POSITION_ERRORS):
                await self._consumer.getmany(timeout_ms=10)  # raises the group's errors
        self._partitions = self._latest_assignment
        self.pause_partitions(self._partitions)
        return sorted(self._partitions)

    def seek(self, offsets: Mapping[InputPartition, int]) -> None:
        self._buffer.clear()
        self._offsets = dict(offsets)
        if not self.is_revoked:
            for partition, offset in offsets.items():
                self._consumer.seek(self._partitions[partition], offset)

    def pause_partitions(self, partitions: Collection[InputPartition]) -> None:
        """Pause those of `partitions` that are assigned, and resume all others."""
        if not self.is_revoked:
            paused = self._consumer.paused()
            requested = {self._partitions[each] for each in partitions if each in self._partitions}
            self._consumer.pause(*requested - paused)
            self._consumer.resume(*paused - requested)

    async def fetch_batches(
        self, max_records: int, timeout_ms: int
    ) -> tuple[list[FetchedBatch], dict[InputPartition, int]]:
        """Return batches of about `max_records` in all, or fewer, from the partitions in turn.

        Also returns each partition's next offset, which passes transaction markers and gaps.
        """
        try:
            if not self._buffer:
                fetched = await self._consumer.getmany(timeout_ms=timeout_ms)
                queues = (
                    zip(repeat(self._to_input_partition(each)), batches)
                    for each, batches in fetched.items()
                )
                self._buffer += filter(None, chain.from_iterable(zip_longest(*queues)))
        except _POSITION_ERRORS:
            if not self.is_revoked:
                raise
        if self.is_revoked:
            await asyncio.Future()  # until cancelled
        selected = []
        while self._buffer and max_records > 0:
            partition, batch = self._buffer.popleft()
            selected.append((partition, batch))
            self._offsets[partition] = batch.next_offset
            max_records -= batch.next_offset - batch.first_offset
        if not self._buffer:
            for partition, each in self._partitions.items():
                self._offsets[partition] = await self._consumer.position(each)
        return selected, dict(self._offsets)

    async def commit_offsets(self, offsets: Mapping[InputPartition, int]) -> None:
        if not self.is_revoked:
            with suppress(*_COMMIT_ERRORS):
                await self._consumer.commit(
                    {self._partitions[partition]: offset for partition, offset in offsets.items()}
                )

    def _to_input_partition(self, partition: Any) -> InputPartition:
        return InputPartition(partition.topic.removeprefix(self._topic_prefix), partition.partition)
