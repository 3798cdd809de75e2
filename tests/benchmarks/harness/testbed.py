"""The topics and empty Redis of one measurement, with methods to fill and query them."""

import asyncio
import time
import uuid
from contextlib import asynccontextmanager, closing

import psutil
from aiokafka import TopicPartition

from broadstreet.kafka import clients
from broadstreet.kafka.topics import TOPICS, ensure_topics
from broadstreet.queries import risk_queries
from broadstreet.schema.records import Follow
from broadstreet.store.connection import Store
from broadstreet.store.follow_graph import FollowGraph
from broadstreet_models.city import format_user_ids
from tests.benchmarks.harness.inputs import make_closing_posts

_POLL_S = 0.004
_STALL_S = 180
_BATCH_BYTES = 256 * 1024
_TRANSACTION_TIMEOUT_MS = 900_000


class BenchmarkError(Exception):
    """A contender failed, or its result is wrong."""

    def __init__(self, cause, log=""):
        super().__init__(f"{cause}\n{log[-3000:]}".strip())


class Testbed:
    def __init__(self, settings, store, producer, offset_consumer):
        self.settings, self.store, self._producer, self._offset_consumer = (
            settings,
            store,
            producer,
            offset_consumer,
        )
        self.redis = psutil.Process(store.client.info("server")["process_id"])
        self._empty_bytes = self._read_used_memory()

    def store_friendships(self, friendships):
        graph = FollowGraph(self.store)
        for start in range(0, len(friendships), 10_000):
            ones, others = map(format_user_ids, friendships[start : start + 10_000].T)
            graph.apply(list(map(Follow, ones + others, others + ones, strict=True)))

    async def write_uncommitted(self, source, chunks):
        """Produce `chunks` round-robin in a transaction that stays open until `commit`.

        Return the post count, and the stream clock once all are processed.
        """
        await self._producer.begin_transaction()
        self._batches = [self._producer.create_batch() for _ in range(self.settings.partitions)]
        count = 0
        for chunk in chunks:
            count += await self._append_round_robin(source.encode_posts(chunk))
        end = int(chunk.time[-1]) + 1
        count += await self._append_round_robin(
            source.encode_posts(make_closing_posts(end, 2 * len(self._batches)))
        )
        await asyncio.gather(*[await self._send(n) for n in range(len(self._batches))])
        return count, end

    async def commit(self):
        await self._producer.commit_transaction()

    def wait_for_clock(self, second, contender):
        clock, moved_at = None, time.monotonic()
        while (current := risk_queries.read_clock(self.store)) is None or current < second:
            if current != clock:
                clock, moved_at = current, time.monotonic()
            if not contender.running or time.monotonic() > moved_at + _STALL_S:
                raise BenchmarkError(
                    f"the clock stopped at {clock}, expected {second}", contender.stderr
                )
            time.sleep(_POLL_S)

    async def count_events(self):
        topics, numbers = map(self.settings.topic, ("risk", "alerts")), self.settings.partitions
        partitions = [TopicPartition(topic, n) for topic in topics for n in range(numbers)]
        return sum((await self._offset_consumer.end_offsets(partitions)).values())

    def read_risks(self):
        """Return the `risk:<user>` values, without the fields that depend on batch boundaries."""
        events = risk_queries.read_all_risks(self.store)
        return {event["user"]: {**event, "id": None, "as_of": None} for event in events}

    def measure_redis_bytes(self):
        return self._read_used_memory() - self._empty_bytes

    def _read_used_memory(self):
        return self.store.client.info("memory")["used_memory"]

    async def _append_round_robin(self, values):
        for partition in range(len(self._batches)):
            for value in values[partition :: len(self._batches)]:
                while not self._batches[partition].append(key=None, value=value, timestamp=None):
                    await self._send(partition)
        return len(values)

    async def _send(self, partition):
        batch, self._batches[partition] = self._batches[partition], self._producer.create_batch()
        topic = self.settings.topic("tweets")
        return await self._producer.send_batch(batch, topic, partition=partition)


@asynccontextmanager
async def create_testbed(servers):
    """Yield a `Testbed` on `servers`, which must be temporary: Redis is flushed."""
    settings = servers.replace(prefix=f"run{uuid.uuid4().hex[:8]}", http="127.0.0.1:0")
    await ensure_topics(settings)
    options = {"transaction_timeout_ms": _TRANSACTION_TIMEOUT_MS, "max_batch_size": _BATCH_BYTES}
    async with (
        clients.open_producer(settings, transactional_id=settings.prefix, **options) as producer,
        clients.open_consumer(settings) as offset_consumer,
    ):
        with closing(Store(settings)) as store:
            store.client.flushall()
            yield Testbed(settings, store, producer, offset_consumer)
    async with clients.open_admin(settings) as admin:
        await admin.delete_topics([settings.topic(name) for name in TOPICS])
