"""The time from post to alert, at a steady rate of live posts.

One post in each tick is a probe: a new user visits a cell where someone is sick, and so must get
an alert. The time runs from handing the probe to the producer until a subscriber has that alert.
"""

import asyncio
import time
from itertools import chain, count, islice
from typing import NamedTuple

import msgspec
import numpy as np

from broadstreet.core.console import print_message
from broadstreet.core.timestamps import format_time
from broadstreet.kafka import clients
from broadstreet.worker.process_tuning import tune_allocator, tune_process
from tests.benchmarks.harness.inputs import SICK_TEXT
from tests.benchmarks.harness.testbed import BenchmarkError

POSTS_A_SECOND = 6_000

_TICKS_A_SECOND = 100
_PROBE_CELLS = 50
_WARM_UPS_S = 0.1, 1  # the first covers the contender's startup
_TRAILING_TICKS = 20
_TIMEOUT_S = 120
_NOW = "the time of sending"


class Latency(NamedTuple):
    p50_ms: float
    p99_ms: float


async def measure_alert_latency(testbed, program, source, seconds):
    settings, source = testbed.settings, source.truncate(round(POSTS_A_SECOND * (seconds + 2)))
    testbed.store_friendships(source.friendships)
    with program.start(settings, source, live=True) as contender:
        alerts = clients.open_consumer(
            settings, settings.topic("alerts"), auto_offset_reset="earliest"
        )
        async with clients.open_producer(settings) as producer, alerts as consumer:
            feed = _Feed(settings, producer, source)
            tune_allocator()
            tune_process()
            consumer_task = asyncio.create_task(feed.consume_alerts(consumer))
            await feed.send(
                [_make_probe_post(f"patient{n}", n, SICK_TEXT) for n in range(_PROBE_CELLS)]
            )
            for duration_s in (*_WARM_UPS_S, seconds):
                latencies_s = await feed.wait_for_alerts(
                    await feed.send_ticks(duration_s), contender
                )
            consumer_task.cancel()
    latency = Latency(*(1000 * np.percentile(latencies_s, [50, 99])).tolist())
    print_message(f"live, {program.name}: p50 {latency.p50_ms:.1f} ms, p99 {latency.p99_ms:.1f} ms")
    return latency


class _Feed:
    def __init__(self, settings, producer, source):
        self._settings, self._producer = settings, producer
        records = chain.from_iterable(chunk.records() for chunk in source.iter_chunks())
        self._traffic = iter(
            [_encode_live_post(**msgspec.json.decode(record)) for record in records]
        )
        self._numbers, self._received_at = count(), {}

    async def send_ticks(self, seconds):
        """Send traffic for `seconds`, and return the send time of each probe by user."""
        sent_at, started = {}, time.perf_counter()
        probes = round(seconds * _TICKS_A_SECOND)
        for tick in range(probes + _TRAILING_TICKS):
            await asyncio.sleep(started + tick / _TICKS_A_SECOND - time.perf_counter())
            values = list(islice(self._traffic, POSTS_A_SECOND // _TICKS_A_SECOND))
            if tick < probes:
                number = next(self._numbers)
                values[number % len(values)] = _make_probe_post(
                    f"probe{number}", number, "just arrived"
                )
                sent_at[f"probe{number}"] = time.perf_counter()
            await self.send(values)
        return sent_at

    async def send(self, values):
        topic, partitions = self._settings.topic("tweets"), self._settings.partitions
        stamp = _NOW.encode(), format_time(int(time.time())).encode()
        for partition in range(partitions):
            batch = self._producer.create_batch()
            for value in values[partition::partitions]:
                batch.append(key=None, value=value.replace(*stamp), timestamp=None)
            await self._producer.send_batch(batch, topic, partition=partition)

    async def consume_alerts(self, consumer):
        while True:
            fetched, now = await consumer.getmany(timeout_ms=100), time.perf_counter()
            for record in chain(*fetched.values()):
                self._received_at.setdefault(msgspec.json.decode(record.value)["user"], now)

    async def wait_for_alerts(self, sent_at, contender):
        """Return the latency in seconds of each probe in `sent_at`."""
        deadline = time.monotonic() + _TIMEOUT_S
        while missing := sent_at.keys() - self._received_at.keys():
            if not contender.running or time.monotonic() > deadline:
                raise BenchmarkError(
                    f"{len(missing)} alerts are missing after {_TIMEOUT_S} s", contender.stderr
                )
            await asyncio.sleep(0.05)
        return [self._received_at[probe] - sent for probe, sent in sent_at.items()]


def _make_probe_post(user, number, text):
    """Return a post in probe cell `number`. Probe cells are far from the city."""
    return _encode_live_post(
        id=user, user=user, text=text, lat=45 + number % _PROBE_CELLS / 100, lon=-70.0
    )


def _encode_live_post(**post):
    return msgspec.json.encode(post | {"time": _NOW})
