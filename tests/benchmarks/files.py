"""How `inspect`, `feed` and `replay` grow with their files, in CPU time and peak memory.

Usage: python -m tests.benchmarks.files [POSTS [COMMAND...]], for that many and ten times as many.
"""

import csv
import json
import resource
import subprocess
import sys
import time
import uuid
from contextlib import suppress

import psutil

from broadstreet.cli.common.output import print_table
from broadstreet.core.processes import create_temporary_directory
from broadstreet.local import throwaway_servers
from broadstreet.settings import Settings
from broadstreet_models.city import PAPER, City
from tests.support.servers import build_environment

RUNS = (
    ("inspect", "in-order.jsonl"),
    ("inspect", "mixed.csv"),
    ("feed", "in-order.jsonl"),
    ("feed", "mixed.jsonl"),
    ("feed", "mixed.csv"),
    ("replay", "mixed.jsonl"),
)
COLUMNS = ("id", "user", "time", "text", "lat", "lon")
PAPER_POSTS = 16_000_000


def write_files(directory, count):
    """The paper's month, in a city scaled to about `count` posts. Returns how many it has."""
    written = 0
    with (directory / "in-order.jsonl").open("wb") as file:
        for posts in City(PAPER.scaled(count / PAPER_POSTS)).hours():
            file.writelines(record + b"\n" for record in posts.records())
            written += len(posts)
    mix = ["shuf", "--random-source=in-order.jsonl", "--output=mixed.jsonl", "in-order.jsonl"]
    subprocess.run(mix, cwd=directory, check=True)
    with (directory / "mixed.jsonl").open() as lines, (directory / "mixed.csv").open("w") as file:
        table = csv.writer(file)
        table.writerow(COLUMNS)
        table.writerows(map(post.get, COLUMNS) for post in map(json.loads, lines))
    return written


def measure_command(command, path, settings):
    """CPU seconds, which include `replay`'s servers, and the command's own peak megabytes."""
    before_s, peak = get_children_cpu_s(), 0
    fresh = settings.replace(prefix=uuid.uuid4().hex)
    arguments = [sys.executable, "-m", "broadstreet", command, path, "--json"]
    with psutil.Popen(
        arguments, env=build_environment(fresh), stdout=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    assert process.returncode == 0
    return get_children_cpu_s() - before_s, round(peak / 1e6)


def get_children_cpu_s():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main(count=400_000, *commands):
    runs = [run for run in RUNS if not commands or run[0] in commands]
    sizes, results = [], []
    for size in int(count), 10 * int(count):
        with create_temporary_directory() as directory, throwaway_servers(Settings()) as settings:
            sizes.append(write_files(directory, size))
            results.append(
                [measure_command(command, directory / name, settings) for command, name in runs]
            )
    rows = []
    for run, (small_s, small_mb), (large_s, large_mb) in zip(runs, *results, strict=True):
        each_us = 1e6 * (large_s - small_s) / (sizes[1] - sizes[0])
        figures = (f"{figure:.1f}" for figure in (small_s, large_s, large_s / small_s, each_us))
        rows.append((*run, *figures, small_mb, large_mb))
    headings = ("", "file", "CPU s", "10x: s", "ratio", "µs a post", "MB", "10x: MB")
    print_table(headings, rows, f"{sizes[0]:,} and {sizes[1]:,} posts")


if __name__ == "__main__":
    main(*sys.argv[1:])
