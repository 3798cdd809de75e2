"""A deployment as its users see it: topics to write and read, and Redis keys to get."""

import asyncio
import json
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import groupby
from operator import itemgetter

from aiokafka import AIOKafkaProducer

from broadstreet.kafka.clients import KafkaUnavailableError
from broadstreet.kafka.tail import tail_topic
from broadstreet.kafka.topics import ensure_topics
from broadstreet.queries import risk_queries
from broadstreet.queries.status import read_status
from broadstreet.store.checkpoint import read_checkpoint
from broadstreet.store.connection import Store
from broadstreet.store.errors import REDIS_ERRORS
from broadstreet.store.journal import Journal
from broadstreet.store.quarantine import get_stream_state
from tests import reference
from tests.reference import HOUR
from tests.support.servers import wait_until

FAST_SETTINGS = {"idle_seconds": 0.3, "session_seconds": 3}
"""Settings that shorten the waits for idle partitions and dead workers."""


class Deployment:
    def __init__(self, settings, cli=None):
        self.settings, self._cli = settings, cli
        asyncio.run(ensure_topics(settings))

    def run(self, *args, **options):
        return self._cli(*args, settings=self.settings, **options)

    def start(self, *args, **changes):
        return self._cli.start(*args, settings=self.settings.replace(**changes))

    def start_worker(self, *args, wait=True, **changes):
        worker = self.start("worker", *args, **{"http": "127.0.0.1:0", **changes})
        if wait:
            worker.wait_for("Working on")
        return worker

    def drain(self):
        """Run a worker in this process until it has nothing left to do."""
        from broadstreet.worker.main import Worker
        from broadstreet.worker.resources import WorkerResources

        settings = self.settings.replace(idle_seconds=0, session_seconds=10)
        run = Worker(settings, WorkerResources(settings)).run(until_drained=True)
        asyncio.run(asyncio.wait_for(run, 120))

    def run_worker_until(self, condition):
        """Run a worker in this process until `condition`, which is polled in a thread, holds."""
        from broadstreet.core.concurrency import run_until_first_completes
        from broadstreet.worker.main import Worker
        from broadstreet.worker.resources import WorkerResources

        settings = self.settings.replace(idle_seconds=0, session_seconds=10)
        worker = Worker(settings, WorkerResources(settings))
        asyncio.run(
            run_until_first_completes(worker.run(), asyncio.to_thread(wait_until, condition, 60))
        )

    def produce(self, records, topic="tweets", partition=None, **options):
        """`partition` is a number, or a function of the record's index. None is round-robin."""
        count = self.settings.partitions if topic == "tweets" else 1
        get_partition = (
            partition if callable(partition) else lambda n: n if partition is None else partition
        )

        async def send():
            address = self.settings.kafka
            async with AIOKafkaProducer(
                bootstrap_servers=address, enable_idempotence=True, linger_ms=5, **options
            ) as producer:
                sent = [
                    await producer.send(
                        self.settings.topic(topic),
                        encode_record(record),
                        partition=get_partition(n) % count,
                    )
                    for n, record in enumerate(records)
                ]
                await asyncio.gather(*sent)

        asyncio.run(send())

    def produce_friendships(self, pairs):
        self.produce([{"user": one, "friend": other} for one, other in pairs], "follows")

    @contextmanager
    def feed_in_background(self, posts, pause_s=0.2):
        """Produce an hour's posts at a time in the background, and all by the end of the block."""
        stop_pausing = threading.Event()

        def feed():
            hours = groupby(posts, lambda post: (reference.parse_time(post["time"]) - 1) // HOUR)
            for _, hour in hours:
                self.produce(list(hour))
                stop_pausing.wait(pause_s)

        with ThreadPoolExecutor() as threads:
            future = threads.submit(feed)
            try:
                yield
            finally:
                stop_pausing.set()
            future.result()

    def read_topic(self, topic):
        async def read():
            fetches = tail_topic(self.settings, topic, follow=False)
            return [json.loads(value) async for values in fetches for value in values]

        return asyncio.run(read())

    @contextmanager
    def open_store(self):
        with closing(Store(self.settings)) as store:
            yield store

    def get_status(self):
        with self.open_store() as store:
            return asyncio.run(read_status(self.settings, store))

    def get_clock(self):
        with self.open_store() as store:
            return risk_queries.read_clock(store)

    def get_state(self):
        """Return the `risk:<user>` keys, in the form of `Reference.compute_state`."""
        with self.open_store() as store:
            return {
                event["user"]: reference.extract_risk(event)
                for event in risk_queries.read_all_risks(store)
            }

    def wait_until_drained(self, timeout_s=60):
        """Wait until everything produced has been stored and scored, or stays quarantined."""

        def is_drained():
            try:
                status = self.get_status()
                with self.open_store() as store:
                    checkpoint = read_checkpoint(store)
                    unscored = Journal(store).has_unread_entry(checkpoint.sequence_number)
            except (*REDIS_ERRORS, KafkaUnavailableError):
                return False
            caught_up = status["lag"] == 0 and (status["clock"] or "") >= (status["newest"] or "")
            caught_up &= checkpoint.watermark == checkpoint.newest  # it trails during a rebuild
            position = get_stream_state(checkpoint).position
            limit = math.inf if position < 0 else position + self.settings.late_hours * HOUR
            times = (each.quarantined_from for each in checkpoint.get_positions().values())
            releasable = any(time and time <= limit for time in times)
            return caught_up and not (unscored or releasable)

        wait_until(is_drained, timeout_s, "the workers to catch up")

    def assert_matches_reference(self, posts, friends=(), *, hourly=False, rebuilt=False):
        """Assert that the keys, the events and the alerts all agree with the reference.

        `hourly` checks every full hour too, which holds if posts arrived in time order. Once
        state has been `rebuilt`, the topics repeat some events, with different times.
        """
        expected = reference.Reference(posts, friends)
        assert self.get_clock() == expected.newest
        assert self.get_state() == expected.compute_state()
        events, alerts = (
            self.read_topic("risk"),
            reference.deduplicate_events(self.read_topic("alerts")),
        )
        if rebuilt:
            events, alerts = (sorted(each, key=itemgetter("as_of")) for each in (events, alerts))
        else:
            sent = {}
            for alert in alerts:
                sent.setdefault(alert["user"], []).append((alert["kind"], alert["level"]))
            assert sent == reference.derive_alerts(events)
        hours = range(min(expected.times) // HOUR * HOUR, expected.newest, HOUR) if hourly else ()
        for now in [*hours, expected.newest]:
            state = expected.compute_state(now)
            assert reference.derive_state(events, now) == state
            reference.check_alerts(alerts, state, now)

    def dump_redis(self):
        """Return every key and value under the prefix, concatenated."""
        readers = {
            b"string": lambda client, key: [client.get(key)],
            b"hash": lambda client, key: sum(client.hgetall(key).items(), ()),
            b"set": lambda client, key: client.smembers(key),
            b"list": lambda client, key: client.lrange(key, 0, -1),
            b"zset": lambda client, key: client.zrange(key, 0, -1),
            b"stream": lambda c, key: [v for _, entry in c.xrange(key) for v in entry.values()],
            b"none": lambda client, key: [],
        }
        with self.open_store() as store:
            client = store.client
            return b"\n".join(
                part or b""
                for key in client.scan_iter(match=f"{self.settings.prefix}:*", count=5000)
                for part in (key, *readers[client.type(key)](client, key))
            )


def encode_record(record):
    return json.dumps(record).encode() if isinstance(record, dict) else record
