"""Memory and CPU of one worker and of three, as given in docs/performance.md.

python -m tests.benchmarks.scale_out [--posts N] [--sick SHARE]...
"""

import argparse
import asyncio
import re
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil

from broadstreet.cli.common.output import print_table
from broadstreet.local import throwaway_servers
from broadstreet.settings import Settings
from broadstreet.store.area_counts import AreaStore
from broadstreet.store.checkpoint import get_control_key
from broadstreet.store.forecast_view import format_state_key
from broadstreet_models.city import Posts
from broadstreet_models.rules import DAY_S, HOUR_S
from tests.benchmarks.harness.inputs import SICK_TEXT, Input
from tests.benchmarks.harness.registry import BROADSTREET
from tests.benchmarks.harness.testbed import BenchmarkError, create_testbed
from tests.support.post_generators import START
from tests.support.servers import wait_until

HOURS = 48
POSTS_PER_USER = 10
POSTS_PER_VENUE = 40
VENUES_PER_USER = 4
WELL_TEXT = "lovely day for a walk in the park"
TIMEOUT_S = 600
MEMORY_RELEASE_S = 7  # two of the worker's intervals
FIGURES = (  # memory is that of the largest worker
    "idle MB",
    "MB above idle",
    "peak MB above idle",
    "workers' CPU µs a post",
    "Redis CPU µs a post",
    "Redis bytes a visit",
    "% rise of the peak when a worker joins",
)


def create_input(post_count, sick_share):
    """Return located posts over HOURS, each at one of its author's few venues."""
    user_count, hourly_count = post_count // POSTS_PER_USER, post_count // HOURS
    rng = np.random.default_rng(0)
    venues = rng.uniform((40, -75), (41, -74), (post_count // POSTS_PER_VENUE, 2))
    user_venues = rng.integers(len(venues), size=(user_count, VENUES_PER_USER))

    def iter_chunks():
        rng = np.random.default_rng(1)
        for hour in range(-1, HOURS):  # the first is the warm-up
            count = hourly_count if hour >= 0 else 500
            users, sick = rng.integers(user_count, size=count), rng.random(count) < sick_share
            points = venues[user_venues[users, rng.integers(VENUES_PER_USER, size=count)]]
            times = START + hour * HOUR_S + np.sort(rng.integers(HOUR_S - 1, size=count))
            texts = [SICK_TEXT if is_sick else WELL_TEXT for is_sick in sick.tolist()]
            ids = (hour + 1) * max(hourly_count, 500) + np.arange(count)
            yield Posts(ids, users, times, texts, *points.T, sick)

    return Input("located", iter_chunks, rng.integers(user_count, size=(user_count // 4, 2)))


def read_megabytes(worker, field):
    """Return `field` of the process's status: VmRSS is its resident memory, VmHWM the peak."""
    status = Path(f"/proc/{worker.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6


def read_cpu_s(processes):
    return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes)


def wait_for_shard_owners(testbed, worker_count):
    def count_owners():
        leases = testbed.store.client.hgetall(get_control_key(testbed.store, "leases"))
        return len({holder for name, holder in leases.items() if name.startswith(b"shard:")})

    wait_until(lambda: count_owners() == worker_count, TIMEOUT_S, "the shards to be assigned")


def wait_for_daily_jobs(testbed, post_count, end):
    """Wait until the areas have `post_count` posts, and the day of `end` has its forecasts."""
    store = testbed.store

    def is_done():
        day = store.client.hget(format_state_key(store, "model"), "day")
        has_forecasts = int(day or 0) == end // DAY_S
        return has_forecasts and AreaStore(store).read_sums().get("posts", 0) >= post_count

    wait_until(is_done, TIMEOUT_S, "the area counts and the forecasts")


async def measure_workers(servers, source, worker_count):
    """Return the FIGURES of `worker_count` workers that process `source`, and their risks."""
    async with create_testbed(servers) as testbed:
        with ExitStack() as stack:

            def start_worker():
                return stack.enter_context(BROADSTREET.start(testbed.settings, source))

            testbed.store_friendships(source.friendships)
            graph_bytes = testbed.measure_redis_bytes()
            workers = [start_worker() for _ in range(worker_count)]
            wait_for_shard_owners(testbed, worker_count)
            warm_up, chunks = source.split_warm_up()
            _, warm_at = await testbed.write_uncommitted(source, warm_up)
            await testbed.commit()
            testbed.wait_for_clock(warm_at, workers[0])
            post_count, end = await testbed.write_uncommitted(source, chunks)
            idle_mb = np.array([read_megabytes(worker, "VmRSS") for worker in workers])
            cpu_before_s = read_cpu_s(workers), read_cpu_s([testbed.redis])
            await testbed.commit()
            testbed.wait_for_clock(end, workers[0])
            wait_for_daily_jobs(testbed, post_count, end)
            cpu_s = np.subtract((read_cpu_s(workers), read_cpu_s([testbed.redis])), cpu_before_s)
            time.sleep(MEMORY_RELEASE_S)
            resident_mb, peak_mb = (
                np.array([read_megabytes(worker, field) for worker in workers])
                for field in ("VmRSS", "VmHWM")
            )
            visit_bytes = (testbed.measure_redis_bytes() - graph_bytes) / post_count

            joiner = start_worker()
            wait_for_shard_owners(testbed, worker_count + 1)
            wait_until(lambda: "Working on" in joiner.stderr, TIMEOUT_S, "the new worker to load")
            time.sleep(5)
            peak_rise = max([read_megabytes(worker, "VmHWM") for worker in workers] / peak_mb) - 1
            memory_mb = idle_mb.max(), (resident_mb - idle_mb).max(), (peak_mb - idle_mb).max()
            row = *memory_mb, *cpu_s * 1e6 / post_count, visit_bytes, 100 * peak_rise
            return [f"{value:.1f}" for value in row], testbed.read_risks()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--posts", type=int, default=4_000_000)
    parser.add_argument("--sick", type=float, nargs="+", default=[0.001, 0.05])
    arguments = parser.parse_args()
    with throwaway_servers(Settings(session_seconds=60)) as servers:
        for sick_share in arguments.sick:
            source = create_input(arguments.posts, sick_share)
            (one, expected), (three, actual) = (
                asyncio.run(measure_workers(servers, source, count)) for count in (1, 3)
            )
            if actual != expected:
                raise BenchmarkError("the risk keys of one worker and of three differ")
            header = f"{sick_share:.1%} sick", "1 worker", "3 workers"
            print_table(header, zip(FIGURES, one, three, strict=True))


if __name__ == "__main__":
    main()
