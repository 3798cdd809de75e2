"""The real pipeline, fed by the simulated city."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Callable

import numpy as np

from broadstreet.core.concurrency import run_in_thread
from broadstreet.core.processes import ManagedProcess
from broadstreet.kafka import clients
from broadstreet.kafka.producer import PRODUCER_OPTIONS, BatchProducer
from broadstreet.kafka.topics import ensure_topics
from broadstreet.queries import risk_queries
from broadstreet.settings import Settings
from broadstreet.store.connection import Store
from broadstreet_models.city import City, Posts

_FRIENDS_JOB_AT_HOUR = 48  # by then most homes are known


def build_demo_settings(user_settings: Settings) -> Settings:
    """Return the demo's settings, with only the page's taken from `user_settings`."""
    return Settings(
        timezone="America/New_York",
        partitions=4,  # each takes time to create
        idle_seconds=0.5,
        session_seconds=60,
        http=user_settings.http,
        token=user_settings.token,
        tiles=user_settings.tiles,
    )


async def feed_city(
    settings: Settings, city: City, hours_per_second: float, on_day: Callable[[int], object]
) -> None:
    """Send the posts of `city` an hour at a time, until the clock has reached the last."""
    await ensure_topics(settings)
    store, job, newest = Store(settings), None, 0
    async with clients.open_producer(settings, **PRODUCER_OPTIONS) as producer:
        batch_producer = BatchProducer(settings, producer)
        await run_in_thread(lambda: batch_producer.send_records("follows", city.follow_records())())
        for hour, posts in enumerate(city.hours(), 1):
            pause = asyncio.sleep(1 / hours_per_second)
            await asyncio.gather(run_in_thread(_send_posts, batch_producer, posts), pause)
            newest = int(posts.time.max(initial=newest))
            if hour == _FRIENDS_JOB_AT_HOUR:
                job = _start_friends_job(settings)
            if hour % 24 == 0:
                on_day(hour // 24)
    while await run_in_thread(risk_queries.read_clock, store) != newest or (job and job.running):
        await asyncio.sleep(0.1)


def _send_posts(batch_producer: BatchProducer, posts: Posts) -> None:
    batch_producer.send_records("tweets", posts.records(), hashes=np.arange(len(posts)))()


def _start_friends_job(settings: Settings) -> ManagedProcess:
    variables = {k: v for k, v in os.environ.items() if not k.startswith("BROADSTREET_")}
    return ManagedProcess(
        [sys.executable, "-m", "broadstreet", "friends"],
        env=variables | {"BROADSTREET_REDIS": settings.redis},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
