"""Measures the startup time of the local servers, once they are in the cache."""

import asyncio
import statistics
import time

import psutil

from broadstreet.kafka.topics import ensure_topics
from broadstreet.local import throwaway_servers
from broadstreet.settings import Settings

RUNS = 7


def measure_startup():
    started = time.perf_counter()
    with throwaway_servers(Settings()) as settings:
        asyncio.run(ensure_topics(settings))
        wall_s = time.perf_counter() - started
        servers = psutil.Process().children()
        cpu_s = sum(sum(server.cpu_times()[:2]) for server in servers)
        return wall_s, cpu_s, sum(server.memory_info().rss for server in servers) / 1e6


if __name__ == "__main__":
    measure_startup()
    runs = [measure_startup() for _ in range(RUNS)]
    wall_s, cpu_s, megabytes = map(statistics.median, zip(*runs, strict=True))
    print(f"{wall_s:.2f} s until the topics are ready; {cpu_s:.2f} s of CPU, {megabytes:.0f} MB")
