"""On-demand reading of a topic's newest records."""

import asyncio
from contextlib import AsyncExitStack
from typing import Any

from aiokafka.errors import KafkaError

from broadstreet.kafka import clients
from broadstreet.kafka.consumer import list_partitions
from broadstreet.settings import Settings

_IDLE_TIMEOUT_S = 30
_FETCH_TIMEOUT_MS = 2000


class RecentRecordReader:
    """Reads the topic `name`, skipping all but the last `max_records` of each partition.

    It connects on demand, and disconnects after _IDLE_TIMEOUT_S without a read.
    """

    def __init__(self, settings: Settings, name: str, max_records: int) -> None:
        self._settings, self._topic, self._max_records = settings, settings.topic(name), max_records
        self._lock = asyncio.Lock()
        self._exit_stack = AsyncExitStack()
        self._consumer: Any = None
        self._idle_task: asyncio.Task[None] | None = None

    @property
    def is_connected(self) -> bool:
        return self._consumer is not None

    async def read_values(self) -> list[bytes]:
        """Return the values since this connection's last read. Raises `UserError` on failure."""
        async with self._lock:
            if self._idle_task:
                self._idle_task.cancel()
            self._idle_task = asyncio.create_task(self._disconnect_when_idle())
            try:
                return await self._fetch_values() if await self._assign_partitions() else []
            except KafkaError as error:
                await self._disconnect()
                raise await clients.translate_error(self._settings, error) from None

    async def aclose(self) -> None:
        if self._idle_task:
            self._idle_task.cancel()
        await self._disconnect()

    async def _assign_partitions(self) -> bool:
        """Connect if necessary, and return whether the topic exists."""
        if self._consumer is None:
            client = clients.open_consumer(self._settings, auto_offset_reset="earliest")
            self._consumer = await self._exit_stack.enter_async_context(client)
        if not self._consumer.assignment():
            partitions = await list_partitions(self._consumer, self._topic)
            if not partitions:
                return False
            self._consumer.assign(partitions)
        return True

    async def _fetch_values(self) -> list[bytes]:
        consumer = self._consumer
        ends = await consumer.end_offsets(list(consumer.assignment()))
        for partition, end in ends.items():
            if await consumer.position(partition) < end - self._max_records:
                consumer.seek(partition, end - self._max_records)
        values: list[bytes] = []
        while lagging := [each for each in ends if await consumer.position(each) < ends[each]]:
            fetched = await consumer.getmany(
                *lagging, timeout_ms=_FETCH_TIMEOUT_MS, max_records=self._max_records * len(lagging)
            )
            if not fetched:
                break
            values += (record.value or b"" for records in fetched.values() for record in records)
        return values

    async def _disconnect_when_idle(self) -> None:
        await asyncio.sleep(_IDLE_TIMEOUT_S)
        async with self._lock:
            await self._disconnect()

    async def _disconnect(self) -> None:
        self._consumer = None
        await self._exit_stack.aclose()
