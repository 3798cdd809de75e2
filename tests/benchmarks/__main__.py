"""Measure broadstreet and its peers on real Kafka and Redis. docs/performance.md has the method."""

import argparse
import asyncio
import os
import platform
import re
import sys
from pathlib import Path

import psutil

from broadstreet.core.console import print_message
from broadstreet.local import throwaway_servers
from broadstreet.settings import Settings
from tests.benchmarks.harness import inputs
from tests.benchmarks.harness.parts import PARTS
from tests.benchmarks.harness.registry import PROGRAMS
from tests.benchmarks.harness.tables import Table, Target
from tests.benchmarks.harness.testbed import BenchmarkError


def parse_options():
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmarks",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )

    def add_choice_option(option, choices, default):
        description = f"any of: {' '.join(choices)}"
        parser.add_argument(
            option, nargs="+", choices=choices, default=default, metavar="NAME", help=description
        )

    def add_number_option(option, default, description):
        parser.add_argument(
            option, type=type(default), default=default, metavar="N", help=description
        )

    add_choice_option("--parts", PARTS, ["throughput", "latency"])
    add_choice_option("--inputs", inputs.NAMES, list(inputs.NAMES))
    add_choice_option("--contenders", PROGRAMS, list(PROGRAMS))
    add_number_option("--posts", 1_000_000, "in each input, and in the commands' large files")
    add_number_option(
        "--plain-posts", 3_000, "from the start of each input, for the per-message baseline"
    )
    add_number_option("--repeats", 3, "runs of which the median is shown")
    add_number_option("--seconds", 5.0, "of probes in each latency run")
    add_number_option("--scale", 1.0, "of the paper's city, for the parts `month` and `users`")
    peers = sorted(Path().glob(".venv-peers/*/bin/python"))
    parser.add_argument(
        "--peers", nargs="+", type=Path, default=peers, help="each Python that has a peer"
    )
    parser.add_argument("--json", action="store_true", help="print JSON, one row a line")
    return parser.parse_args()


def describe_machine():
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    properties = {
        "Processor": model[1] if model else platform.machine(),
        "Cores": os.cpu_count(),
        "GiB": round(psutil.virtual_memory().total / 2**30),
        "Python": platform.python_version(),
        "Load at the start": os.getloadavg()[0],
    }
    return Table("Machine", tuple(properties), [tuple(properties.values())])


async def run_parts(servers, options, print_table):
    targets = []
    try:
        for part in options.parts:
            async for result in PARTS[part](servers, options):
                (targets.append if isinstance(result, Target) else print_table)(result)
    finally:
        if targets:
            print_table(Table("Targets", Target.HEADINGS, targets))


def main():
    options = parse_options()
    print_table = Table.print_json if options.json else Table.print_markdown
    found = {name: PROGRAMS[name].find_installation(options.peers) for name in options.contenders}
    options.programs = list(filter(None, found.values()))
    print_table(describe_machine())
    if missing := [(name, "not among the peers installed") for name in found if not found[name]]:
        print_table(Table("Not run", ("Contender", "Reason"), missing))
    try:
        with throwaway_servers(Settings(partitions=8)) as servers:
            asyncio.run(run_parts(servers, options, print_table))
    except BenchmarkError as error:
        print_message(f"FAILED: {error}")
        sys.exit(1)


if __name__ == "__main__":
    main()
