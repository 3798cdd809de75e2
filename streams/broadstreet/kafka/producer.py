"""Producing records from the threads that compute them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
from aiokafka import errors

from broadstreet.settings import Settings
from broadstreet_models.arrays import Ints, iter_groups, take_items

_BATCH_BYTES = 500_000
_TIMEOUT_S = 30

PRODUCER_OPTIONS = {"enable_idempotence": True, "acks": "all", "max_batch_size": _BATCH_BYTES}


class BatchProducer:
    """Create it in the event loop that runs `producer`, and call it from other threads."""

    def __init__(self, settings: Settings, producer: Any) -> None:
        self._settings, self._producer = settings, producer
        self._loop = asyncio.get_running_loop()
        self._partition_counts: dict[str, int] = {}
        self._topic_locks = defaultdict[str, asyncio.Lock](asyncio.Lock)  # order concurrent sends

    def send_records(
        self,
        name: str,
        values: Sequence[bytes],
        keys: Sequence[bytes | None] | None = None,
        hashes: Ints | None = None,
    ) -> Callable[[], None]:
        """Start sending to topic `name`, and return a function that waits for acknowledgement.

        Values with equal `hashes` go to one partition, in order. The default is partition 0.
        """
        if not values:
            return lambda: None
        topic, keys = self._settings.topic(name), keys or [None] * len(values)
        partitions = np.zeros(len(values), np.int64)
        if hashes is not None:
            partitions = hashes % self._count_partitions(topic)
        batches = {
            partition: self._build_batches(rows, keys, values)
            for partition, rows in iter_groups(partitions)
        }
        return partial(_wait_for_result, self._submit_coroutine(self._send_batches(topic, batches)))

    def _build_batches(
        self, rows: Ints, keys: Sequence[bytes | None], values: Sequence[bytes]
    ) -> list[Any]:
        now_ms, batches = int(time.time() * 1000), [self._producer.create_batch()]
        append = batches[0].append
        for key, value in zip(take_items(keys, rows), take_items(values, rows), strict=True):
            # An empty batch accepts a record of any size.
            while append(timestamp=now_ms, key=key, value=value) is None:
                batches.append(self._producer.create_batch())
                append = batches[-1].append
        return batches

    async def _send_batches(self, topic: str, batches: dict[int, list[Any]]) -> None:
        deliveries = []
        async with self._topic_locks[topic]:
            for heads in zip_longest(*batches.values()):  # so that the partitions advance together
                for partition, batch in zip(batches, heads, strict=True):
                    if batch is not None:
                        deliveries.append(await self._enqueue_batch(topic, partition, batch))
        await asyncio.gather(*deliveries)

    async def _enqueue_batch(self, topic: str, partition: int, batch: Any) -> Any:
        # The topic may have been created again with fewer partitions.
        if partition not in await self._producer.partitions_for(topic):
            raise errors.UnknownTopicOrPartitionError(f"{topic}:{partition}")
        return await self._producer.send_batch(batch, topic, partition=partition)

    def _count_partitions(self, topic: str) -> int:
        if topic not in self._partition_counts:
            future = self._submit_coroutine(self._producer.partitions_for(topic))
            self._partition_counts[topic] = len(_wait_for_result(future))
        return self._partition_counts[topic]

    def _submit_coroutine(self, coroutine: Coroutine[Any, Any, Any]) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)


def _wait_for_result(future: Future[Any]) -> Any:
    try:
        return future.result(_TIMEOUT_S)
    finally:
        future.cancel()
