"""CPU time of area counting, and how well the alarms work: `python -m tests.benchmarks.areas`."""

import time
from collections import Counter
from contextlib import closing, contextmanager

import numpy as np

from broadstreet.areas import AreaHistory
from broadstreet.cli.common.output import print_table
from broadstreet.core.processes import create_temporary_directory
from broadstreet.local import RedisServer
from broadstreet.settings import Settings
from broadstreet.store.connection import Store
from broadstreet_models.areas.ears import MIN_BASELINE_DAYS
from broadstreet_models.city import PAPER, STUDY, City, format_user_ids
from broadstreet_models.rules import DAY_S
from tests.support.areas import (
    NOON,
    DirectAggregator,
    aggregate_posts,
    build_rows,
    make_post_columns,
    make_posts,
)
from tests.support.outbreaks import measure_detection_rate, measure_false_alarm_rate

HOURS_PER_ROLL_UP = 9  # one second's worth at 200,000 posts a second
SEEDS = range(100, 110)


@contextmanager
def measure_cpu_time(cpu_times_s, step):
    start = time.process_time()
    yield
    cpu_times_s[step] += time.process_time() - start


def to_post_columns(posts):
    ids = [str(10**18 + number) for number in posts.id]
    return make_post_columns(ids, format_user_ids(posts.person), posts.time, posts.lat, posts.lon)


def measure_backlog(store):
    aggregator, cpu_times_s, count = DirectAggregator(store.settings, store), Counter(), 0
    build_rows(aggregator, make_posts(1))  # compiles
    for hour, posts in enumerate(City(PAPER._replace(days=6)).hours(), 1):
        batch = to_post_columns(posts)
        count, now = count + len(batch), int(batch.time[-1])
        with measure_cpu_time(cpu_times_s, "rows"):
            rows = aggregator.build_rows(batch, posts.sick)
        with measure_cpu_time(cpu_times_s, "add"):
            aggregator.add(rows)
        if hour % HOURS_PER_ROLL_UP == 0:
            with measure_cpu_time(cpu_times_s, "roll up"):
                aggregator.roll_up(now, len)
    yield from (
        (f"catching up: {step}", s / count * 1e6, "µs a post") for step, s in cpu_times_s.items()
    )
    yield from measure_live_feed(aggregator, now)


def measure_live_feed(aggregator, now, batches=100):
    cpu_times_s = Counter()
    for _ in range(batches):
        posts = make_posts(3, time=now)
        ids, users = ([post[field] for post in posts] for field in ("id", "user"))
        batch = make_post_columns(
            ids, users, [now] * 3, [40.7, np.nan, np.nan], [-74, np.nan, np.nan]
        )
        with measure_cpu_time(cpu_times_s, "rows and calls for three posts"):
            calls = aggregator.build_add_calls(aggregator.build_rows(batch, np.zeros(3, bool)))
        assert calls
        aggregator.add(build_rows(aggregator, posts))
        with measure_cpu_time(cpu_times_s, "roll up a full day that grew"):
            aggregator.roll_up(now, len)
        with measure_cpu_time(cpu_times_s, "roll up with no change"):
            aggregator.roll_up(now, len)
    yield from ((f"live: {step}", s / batches * 1e3, "ms") for step, s in cpu_times_s.items())


def measure_sparse_archive(store, days=600):
    posts = [post for day in range(days) for post in make_posts(50, 6, time=NOON + day * DAY_S)]
    cpu_times_s = Counter()
    with measure_cpu_time(cpu_times_s, "all"):
        aggregate_posts(DirectAggregator(store.settings, store), posts)
    yield f"{days} days of 50 posts at once", cpu_times_s["all"] * 1e3, "ms"


def measure_city_false_alarms(store):
    """People, not counts, with no outbreak planted, and tested as each hour arrives."""
    alarms = area_days = 0
    for seed in SEEDS[:5]:
        settings = store.settings.replace(prefix=f"city{seed}", area_m=3000)
        with closing(Store(settings)) as city_store:
            aggregator, published = DirectAggregator(settings, city_store), []
            for posts in City(STUDY._replace(seed=seed, complaint_share=0.15)).hours():
                aggregator.add(aggregator.build_rows(to_post_columns(posts), posts.sick))
                aggregator.roll_up(int(posts.time[-1]), published.extend)
            history = AreaHistory(settings, city_store)
            alarms += len(published)
            area_days += len(list(history.read_counts(history.read_days()[MIN_BASELINE_DAYS])))
    yield (
        f"a city with no outbreak: {area_days:,} area-days",
        100 * alarms / area_days,
        "% in alarm",
    )


def measure_alarm_rates():
    for mean_sick in (1, 2, 3, 5, 7, 10, 30, 100, 1000):
        yield (
            mean_sick,
            *(
                f"{np.mean([share(seed, mean_sick, rate_sigma=rate_sigma) for seed in SEEDS]):.2%}"
                for rate_sigma in (0, 0.15)
                for share in (measure_detection_rate, measure_false_alarm_rate)
            ),
        )


if __name__ == "__main__":
    with create_temporary_directory() as directory, RedisServer(directory) as server:
        figures = []
        for measure in (measure_backlog, measure_sparse_archive, measure_city_false_alarms):
            with closing(Store(Settings(redis=server.url, prefix=measure.__name__))) as store:
                figures += measure(store)
    print_table(["Measure", "Figure", "Unit"], figures)
    print_table(
        ["Mean sick posts a day", "Detected", "False", "Detected, 15% variation", "False"],
        measure_alarm_rates(),
    )
