"""The forecast's share of a worker's CPU: `python -m tests.benchmarks.forecast_cpu [DAYS]`.

The input is the paper's mix. The share is taken within one process, which times its own midnights,
so the machine's changing speed cancels out.
"""

import asyncio
import sys
from collections import Counter

from broadstreet.cli.common.output import print_table
from broadstreet.core.processes import create_temporary_directory
from broadstreet.local import throwaway_servers
from broadstreet.settings import Settings
from broadstreet_models.city import PAPER
from tests.benchmarks.harness import inputs
from tests.benchmarks.harness.registry import BROADSTREET
from tests.benchmarks.harness.testbed import create_testbed
from tests.benchmarks.harness.throughput import measure_backlog


async def measure_steps(servers, day_count, log_path):
    """Return the run, and the CPU seconds of each step that `timed_worker` logs."""
    program = BROADSTREET._replace(arguments=("tests.benchmarks.timed_worker", str(log_path)))
    source = inputs.simulate_input("paper", PAPER._replace(days=day_count))
    async with create_testbed(servers) as testbed:
        run = await measure_backlog(testbed, program, source)
    cpu_s = Counter()
    for step, seconds in map(str.split, log_path.read_text().splitlines()):
        cpu_s[step] += float(seconds)
    return run, cpu_s


def main(day_count):
    with throwaway_servers(Settings(partitions=8)) as servers, create_temporary_directory() as path:
        run, cpu_s = asyncio.run(measure_steps(servers, day_count, path / "steps"))
    midnight_us, other_us = (1e6 * cpu_s[step] / run.posts for step in ("midnight", "other"))
    forecast_us = midnight_us - other_us
    print_table(run._fields, [run])
    print_table(
        ("Midnights, µs a post", "Of that, the forecast", "Added to the rest"),
        [(midnight_us, forecast_us, f"{forecast_us / (run.worker_us - forecast_us):.1%}")],
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else PAPER.days)
