"""Measures how fast a warm contender processes a backlog that is committed at once."""

import asyncio
import re
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from broadstreet.core.console import print_message
from tests.benchmarks.harness.registry import (
    BROADSTREET,
    DECODE_ONLY,
    PER_MESSAGE,
    SHARED_CLASSIFIER,
    schedule_runs,
)
from tests.benchmarks.harness.testbed import BenchmarkError, create_testbed

_WARM_UP_S = 0.6  # lets each periodic task run once
_QUIET_S = 0.5  # a contender's sink has finished after this long with no new event


class Run(NamedTuple):
    posts: int
    posts_a_second: float
    worker_us: float  # CPU a post
    redis_us: float
    peak_mb: float
    events: int  # risk events and alerts


async def compare_programs(servers, programs, source, repeats, plain_posts):
    """Return each program's runs by name. Raise `BenchmarkError` if their results differ."""
    runs, batched = {}, [program for program in programs if program is not PER_MESSAGE]
    for program, run in await _run_and_compare(
        servers, schedule_runs(batched, repeats, [SHARED_CLASSIFIER]), source
    ):
        runs.setdefault(program.name, []).append(run)
    if PER_MESSAGE in programs:
        _, (_, run) = await _run_and_compare(
            servers, [BROADSTREET, PER_MESSAGE], source.truncate(plain_posts)
        )
        runs[PER_MESSAGE.name] = [run]
    return runs


def compute_median_run(runs):
    posts, *figures, events = map(median, zip(*runs, strict=True))
    return Run(round(posts), *figures, round(events))


async def measure_backlog(testbed, program, source):
    """Measure one run of `program` on `source`. Its state remains in `testbed`."""
    warm_up, chunks = source.split_warm_up()
    testbed.store_friendships(source.friendships)
    with program.start(testbed.settings, source) as contender:
        _, warm_at = await testbed.write_uncommitted(source, warm_up)
        await testbed.commit()
        # Stock Faust reads what is not yet committed, so it must be warm before the writing.
        if program is PER_MESSAGE:
            testbed.wait_for_clock(warm_at, contender)
        posts, end = await testbed.write_uncommitted(source, chunks)
        if program is not PER_MESSAGE:
            testbed.wait_for_clock(warm_at, contender)
            await asyncio.sleep(_WARM_UP_S)

        processes = psutil.Process(contender.pid), testbed.redis
        events_before, before = await testbed.count_events(), _read_timers(processes)
        await testbed.commit()
        testbed.wait_for_clock(end, contender)
        events, after = await _wait_for_last_event(testbed, processes)
        wall_s, *cpu_s = (now - then for now, then in zip(after, before, strict=True))
        cpu_us = (1e6 * seconds / posts for seconds in cpu_s)
        peak_mb = _read_peak_megabytes(contender.pid)
    run = Run(posts, posts / wall_s, *cpu_us, peak_mb, events - events_before)
    print_message(
        f"{source.name}, {program.name}: {posts:,} posts in {wall_s:.2f} s, {run.worker_us:.1f} µs"
    )
    return run


async def _wait_for_last_event(testbed, processes):
    """Return the event count, and the timers of `processes` when the last reached Kafka."""
    final, timers = None, None
    while final is None or time.perf_counter() < timers[0] + _QUIET_S:
        sample, events = _read_timers(processes), await testbed.count_events()
        if events != final:
            final, timers = events, sample
        await asyncio.sleep(0.01)
    return final, timers


async def _run_and_compare(servers, programs, source):
    runs, first = [], None
    for program in programs:
        async with create_testbed(servers) as testbed:
            runs.append((program, await measure_backlog(testbed, program, source)))
            if program is not DECODE_ONLY:
                result = program.name, testbed.read_risks()
                _require_equal_risks(source.name, first := first or result, result)
    return runs


def _require_equal_risks(input_name, first, second):
    (one, ones), (other, others) = first, second
    users = ones.keys() | others.keys()
    if differing := sorted(user for user in users if ones.get(user) != others.get(user)):
        raise BenchmarkError(
            f"on {input_name}, {len(differing):,} of {len(users):,} risk keys differ, such as\n"
            f"{one}: {ones.get(differing[0])}\n{other}: {others.get(differing[0])}"
        )


def _read_timers(processes):
    return time.perf_counter(), *(sum(process.cpu_times()[:2]) for process in processes)


def _read_peak_megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6
