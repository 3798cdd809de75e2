"""Times `explain` and `trace` among many stored visits, and measures Redis's bytes per visit.

python -m tests.benchmarks.user_commands [VISITS]

The visits cover 7 days, 8 per user, in 80,000 cells of Zipf-like popularity. 5% have a sick report.
"""

import compileall
import resource
import subprocess
import sys
import time
from contextlib import closing

import numpy as np

import broadstreet
import broadstreet_models
from broadstreet.core.processes import create_temporary_directory
from broadstreet.core.timestamps import format_time
from broadstreet.local import RedisServer
from broadstreet.settings import Settings
from broadstreet.store.checkpoint import get_control_key
from broadstreet.store.connection import Store
from broadstreet.store.windows import WindowStore
from broadstreet_models import grid
from broadstreet_models.exposure.facts import REPORT, Facts, join_facts
from tests.support.servers import build_environment

END, SPAN_S, BATCH_SIZE, CELL_COUNT = 1_274_745_600, 7 * 86_400, 20_000, 80_000


def fill_windows(store, visit_count):
    """Store the visits in time order, and return one of the last batch's users."""
    rng, windows = np.random.default_rng(0), WindowStore(store)
    for start in range(0, visit_count, BATCH_SIZE):
        numbers = np.arange(start, start + BATCH_SIZE)
        users = list(map(str, (10**9 + rng.integers(visit_count // 8, size=BATCH_SIZE)).tolist()))
        ranks = (CELL_COUNT * rng.random(BATCH_SIZE) ** 2).astype(np.int64)
        cells = grid.pack_cells(45_000 + ranks // 300, -62_500 + ranks % 300)
        times = END - SPAN_S + numbers * SPAN_S // visit_count
        visits = Facts(users, cells, times, 14 * 10**17 + numbers)
        is_retained = times > END - store.settings.rules.report_retention_s
        reports = visits.select((rng.random(BATCH_SIZE) < 0.05) & is_retained)
        reports = reports._replace(cell=np.full(len(reports.user), REPORT))
        store.run_scripts(*windows.build_add_calls(join_facts([visits, reports])))
    store.client.set(store.format_key("clock"), format_time(END))
    store.client.hset(get_control_key(store, "progress"), mapping={"newest": END, "clock": END})
    return users[int(np.argmin(ranks))]  # a visitor of the busiest cell


def read_cpu_seconds(store):
    """Return the CPU time of the finished child processes, and that of Redis."""
    usage, info = resource.getrusage(resource.RUSAGE_CHILDREN), store.client.info("cpu")
    return np.array([usage.ru_utime + usage.ru_stime, info["used_cpu_user"] + info["used_cpu_sys"]])


def main(visit_count):
    for package in broadstreet, broadstreet_models:  # as an installer does
        compileall.compile_dir(package.__path__[0], quiet=1)
    with (
        create_temporary_directory() as directory,
        RedisServer(directory) as server,
        closing(Store(Settings(redis=server.url))) as store,
    ):
        user = fill_windows(store, visit_count)
        print(f"{store.client.info('memory')['used_memory'] / visit_count:.0f} bytes per visit")
        for command in 5 * ("explain", "trace"):
            cpu_before, started_at = read_cpu_seconds(store), time.perf_counter()
            output = subprocess.check_output(
                [sys.executable, "-m", "broadstreet", command, user, "--json"],
                env=build_environment(store.settings),
            )
            command_s, redis_s = read_cpu_seconds(store) - cpu_before
            print(
                f"{command}: {time.perf_counter() - started_at:.2f} s, {command_s:.2f} s of CPU, "
                f"{redis_s:.2f} s in Redis, {len(output):,} bytes of output"
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 4_000_000)
