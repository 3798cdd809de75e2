"""One worker on one very large day, with its area counts checked, as in docs/performance.md.

python -m tests.benchmarks.large_day [--posts N]
"""

import argparse
import asyncio
from datetime import UTC, datetime

import numpy as np

from broadstreet.areas import AreaHistory, read_daily_totals
from broadstreet.areas.config import load_layout
from broadstreet.cli.common.output import print_table
from broadstreet.feed.sender import open_sender
from broadstreet.local import throwaway_servers
from broadstreet.settings import Settings
from broadstreet_models.rules import DAY_S
from tests.benchmarks.harness.inputs import Input
from tests.benchmarks.harness.registry import BROADSTREET
from tests.benchmarks.harness.testbed import BenchmarkError, create_testbed
from tests.benchmarks.scale_out import TIMEOUT_S, read_cpu_s, read_megabytes
from tests.support.post_generators import START
from tests.support.servers import wait_until

POSTS_PER_CHUNK = 100_000
POSTS_PER_USER = 25
LOCATED_SHARE, SICK_SHARE = 0.02, 0.002
AREA_COUNT = 50
OFFSETS = np.linspace(-0.004, 0.004, 9)  # in degrees, so within a square of 1 km
TEMPLATE = b'{"id":"%d","user":"u%d","time":%d,"sick":%s%s}'


def list_points(settings):
    """Return a row of points in different cells for each area, and a last row with no points."""
    layout, lats, zeros = (
        load_layout(settings),
        40 + np.arange(AREA_COUNT) / 20,
        np.zeros(AREA_COUNT),
    )
    centers = map(layout.get_center, layout.locate_boxes(lats, zeros - 74, zeros, zeros).tolist())
    rows = [
        [b',"lat":%.5f,"lon":%.5f' % (lat + y, lon + x) for y in OFFSETS for x in OFFSETS]
        for lat, lon in centers
    ]
    return np.array([*rows, [b""] * len(OFFSETS) ** 2], object)


def send_day(settings, post_count):
    """Send the posts. Return the post and sick counts of each area, and last of no area."""
    rng, counts = np.random.default_rng(0), np.zeros((AREA_COUNT + 1, 2), np.int64)
    points = list_points(settings)
    with open_sender(settings, ("tweets",), limit_time_span=False) as sender:
        for start in range(0, post_count, POSTS_PER_CHUNK):
            ids = np.arange(start, min(start + POSTS_PER_CHUNK, post_count))
            users = rng.integers(post_count // POSTS_PER_USER, size=len(ids))
            is_located, sick = rng.random((2, len(ids))) < [[LOCATED_SHARE], [SICK_SHARE]]
            areas = np.where(is_located, rng.integers(AREA_COUNT, size=len(ids)), AREA_COUNT)
            np.add.at(counts, areas, np.column_stack([np.ones_like(ids), sick]))
            rows = zip(
                ids.tolist(),
                users.tolist(),
                (START + (ids + 1) * (DAY_S - 1) // post_count).tolist(),
                np.where(sick, b"true", b"false").tolist(),
                points[areas, rng.integers(points.shape[1], size=len(ids))].tolist(),
                strict=True,
            )
            sender.send_posts([list(map(TEMPLATE.__mod__, rows))])
    return counts


def check_counts(store, expected):
    """Wait for the day's totals to equal `expected`, and then compare each area's counts."""
    totals = [(datetime.fromtimestamp(START, UTC).date(), *expected.sum(axis=0).tolist())]
    wait_until(lambda: read_daily_totals(store) == totals, TIMEOUT_S, f"the totals {totals}")
    areas = sorted(AreaHistory(store.settings, store).read_counts(), key=lambda row: row.area)
    for row, (post_count, sick_count) in zip(areas, expected[:-1].tolist(), strict=True):
        if row.posts != post_count or row.sick not in (sick_count, None):
            raise BenchmarkError(f"expected {post_count} posts and {sick_count} sick, got {row}")
    return sum(row.sick is not None for row in areas)


async def measure_day(servers, post_count):
    async with create_testbed(servers) as testbed:
        with BROADSTREET.start(testbed.settings, Input("day", None, None)) as worker:
            expected = await asyncio.to_thread(send_day, testbed.settings, post_count)
            testbed.wait_for_clock(START + DAY_S - 1, worker)
            shown_count = check_counts(testbed.store, expected)
            return [
                ("posts", post_count),
                ("areas with the right post count", AREA_COUNT),
                ("areas with the right sick count; the rest are suppressed", shown_count),
                ("worker's CPU s", round(read_cpu_s([worker]))),
                ("worker's peak MB", round(read_megabytes(worker, "VmHWM"))),
                ("Redis MB", round(testbed.measure_redis_bytes() / 1e6)),
            ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--posts", type=int, default=50_000_000)
    with throwaway_servers(Settings(session_seconds=120)) as servers:
        print_table(("", "one day"), asyncio.run(measure_day(servers, parser.parse_args().posts)))
