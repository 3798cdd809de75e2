"""CPU time for one account with very many posts or friends, as given in docs/performance.md.

python -m tests.benchmarks.heavy_accounts {posts,followers}
"""

import argparse
import time
from contextlib import closing
from statistics import median

import numpy as np

from broadstreet.cli.common.output import print_table
from broadstreet.core.processes import create_temporary_directory
from broadstreet.local import RedisServer, throwaway_servers
from broadstreet.pipeline.index_updates import apply_follows, load_contacts
from broadstreet.settings import Settings
from broadstreet.store.connection import Store
from broadstreet.store.follow_graph import FollowGraph
from broadstreet_models.exposure.facts import REPORT, Facts
from broadstreet_models.exposure.index import ExposureIndex
from broadstreet_models.rules import DAY_S, Curves, Rules
from tests.support.deployment import Deployment
from tests.support.friends_store import store_friendships
from tests.support.post_generators import START, make_post

POST_COUNT = 200_000
CELL_COUNTS = {"one cell": 1, "20,000 cells": 20_000}
REPEAT_COUNT = 5


def measure_cpu(function, *args, store=None):
    """Return the CPU seconds that `function` takes in this process, plus those of Redis."""

    def read_cpu_s():
        info = store.client.info("cpu") if store else {}
        return time.process_time() + info.get("used_cpu_user", 0) + info.get("used_cpu_sys", 0)

    start_s = read_cpu_s()
    function(*args)
    return read_cpu_s() - start_s


def measure_backlog(settings, post_count, cell_count, sick):
    """Return the CPU seconds of a worker and Redis for one account's posts of one day."""
    deployment = Deployment(settings)
    points = [{"lat": 40 + n % 200 / 500, "lon": -74 + n // 200 / 500} for n in range(cell_count)]
    deployment.produce(
        make_post(n, "robot", n * DAY_S // post_count, sick=sick, at=points[n % cell_count])
        for n in range(post_count)
    )
    with deployment.open_store() as store:
        cpu_s = measure_cpu(deployment.drain, store=store)
        store.client.flushall()
    return cpu_s


def measure_next_post(cell_count, sick):
    """Return the index's median CPU seconds for one more post after POST_COUNT of them."""
    exposure = ExposureIndex(Rules(), Curves(), [0])

    def add_posts(numbers):
        times = START + numbers * DAY_S // POST_COUNT
        for cells in [numbers % cell_count, np.full(len(numbers), REPORT)][: 1 + sick]:
            exposure.add(Facts(["robot"] * len(numbers), cells, times, numbers))
        exposure.advance(int(times[-1]))

    add_posts(np.arange(POST_COUNT))
    return median(measure_cpu(add_posts, np.array([POST_COUNT + n])) for n in range(101))


def compare_posts():
    rows = []
    with throwaway_servers(Settings()) as settings:
        measure_backlog(settings.replace(prefix="warmup"), 100, 1, sick=True)
        for name, cell_count in CELL_COUNTS.items():
            samples = {False: [], True: []}
            for index in range(2 * REPEAT_COUNT):
                sick = bool(index % 2)
                run_settings = settings.replace(prefix=f"run{cell_count}x{index}")
                samples[sick].append(measure_backlog(run_settings, POST_COUNT, cell_count, sick))
            rows.append((f"all posts, {name}", *(median(each) for each in samples.values())))
            rows.append((f"one more, {name}", *(measure_next_post(cell_count, s) for s in samples)))
    rows = [(name, well_s * 1e3, sick_s * 1e3, sick_s / well_s) for name, well_s, sick_s in rows]
    print_table(("case", "well ms", "sick ms", "ratio"), rows)


def measure_follower(store, friend_count):
    """Return the median CPU seconds for a new friend of a sick user with `friend_count`."""
    graph, exposure, user = (
        FollowGraph(store),
        ExposureIndex(Rules(), Curves(), [0]),
        f"star{friend_count}",
    )

    def add_friend(friend):
        store_friendships(store, [(user, friend)])
        apply_follows(exposure, graph, [user, friend])
        assert exposure.advance(START).user == [friend]

    store_friendships(store, [(user, f"fan{n}") for n in range(friend_count)])
    exposure.add(Facts([user], np.array([REPORT]), np.array([START]), np.array([1])))
    load_contacts(exposure, graph, [user])
    exposure.advance(START)
    return median(measure_cpu(add_friend, f"new{n}", store=store) for n in range(101))


def compare_followers():
    with (
        create_temporary_directory() as directory,
        RedisServer(directory) as server,
        closing(Store(Settings(redis=server.url))) as store,
    ):
        rows = [(count, measure_follower(store, count) * 1e3) for count in (1000, 100_000)]
    print_table(("friends", "ms for a new one"), rows)


if __name__ == "__main__":
    parts = {"posts": compare_posts, "followers": compare_followers}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
