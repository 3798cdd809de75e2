"""The size and CPU cost of each simulated city: `python -m tests.benchmarks.city`."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from broadstreet.cli.common.output import print_table
from broadstreet_models.city import DEMO, HARD, PAPER, STUDY, City
from broadstreet_models.grid import compute_cells

SCENARIOS = {
    "DEMO": DEMO,
    "STUDY": STUDY,
    "HARD": HARD,
    "PAPER": PAPER,
    "PAPER x 10, 3 days": PAPER.scaled(10)._replace(days=3),
}


def measure_city(name):
    start, counting_s, totals, cells = time.process_time(), 0, np.zeros(3, int), set()
    for posts in City(SCENARIOS[name]).hours():
        posts.records()
        counting_s -= time.process_time()
        located = np.isfinite(posts.lat)
        totals += len(posts), located.sum(), posts.sick.sum()
        active = located & (posts.person < SCENARIOS[name].geo_active)
        cells.update(compute_cells(posts.lat[active], posts.lon[active], 100).tolist())
        counting_s += time.process_time()
    count, located, sick = totals.tolist()
    cost_us = (time.process_time() - start - counting_s) / count * 1e6
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    return (
        name,
        count,
        f"{located / count:.0%}",
        f"{sick / count:.2%}",
        len(cells),
        cost_us,
        peak_mb,
    )


if __name__ == "__main__":
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        rows = list(processes.map(measure_city, SCENARIOS))
    print_table(["City", "Posts", "Located", "Sick", "Cells", "µs a post", "Peak MB"], rows)
