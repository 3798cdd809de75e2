"""Measures each command and endpoint, on files and state made from one input."""

import http.client
import resource
import subprocess
import sys
import time
from contextlib import closing, suppress
from statistics import median

import msgspec

from broadstreet.core.console import print_message
from broadstreet.core.processes import create_temporary_directory
from broadstreet.local import find_free_port
from broadstreet_models.city import format_user_ids
from tests.benchmarks.harness.registry import BROADSTREET
from tests.benchmarks.harness.testbed import BenchmarkError
from tests.support.servers import build_environment, wait_until

WITHOUT_SERVERS = (
    "--help",
    "inspect posts.jsonl",
    "classify posts.jsonl",
    "train labelled.jsonl --out trained.model",
    "evaluate labelled.jsonl",
    "friends --follows follows.csv --out labels.csv",
    "replay posts.jsonl --follows follows.csv",
    "sensitivity posts.jsonl --cell-m 100 --sick-days 2",
)
API_CALLS = (
    "inspect_posts('posts.jsonl')",
    "classify_texts('posts.jsonl')",
    "label_friends('follows.csv')",
    "run_replay('posts.jsonl', follows='follows.csv')",
)
FEED = "feed posts.jsonl --follows follows.csv"
WITH_A_WORKER = (
    *("status", "risk", "risk u1", "explain u1", "trace u1", "export u1", "areas", "clusters"),
    *("review --out queue.csv", "friends", "report", "forget u2"),
)
ENDPOINTS = (
    *("/", "/metrics", "/api/status", "/api/days", "/api/areas", "/api/areas.csv", "/api/hours"),
    *("/api/alarms", "/api/alerts", "/api/clusters", "/api/risk?user=u1", "/api/explain?user=u1"),
)
LIGHT_COMMANDS, HEAVY_PACKAGES = ("--help", "risk u1"), {"numba", "river", "faust"}

_LABELLED_STRIDE = 10  # every tenth post is a negative example


class CommandTimer:
    """Collects `(wall_ms, cpu_ms)` by name. An endpoint's CPU is the worker's, and is left out."""

    def __init__(self, testbed, source, repeats):
        self._testbed, self._source, self._repeats = testbed, source, repeats
        self._settings = testbed.settings.replace(http=f"127.0.0.1:{find_free_port()}")
        self.timings, self.heavy_imports = {}, set()

    def measure_all(self):
        with create_temporary_directory() as self._directory:
            newest = _write_files(self._source, self._directory)
            for command in WITHOUT_SERVERS:
                self._measure_command(command, self._repeats)
            for call in API_CALLS:
                script = f"import broadstreet; broadstreet.{call}"
                self._measure_process(f"`{call}`", ["-c", script], self._repeats)
            self._measure_command(FEED, 1)
            with BROADSTREET.start(self._settings, self._source) as worker:
                self._testbed.wait_for_clock(newest, worker)
                for path in ENDPOINTS:
                    self._measure_endpoint(path)
                for command in WITH_A_WORKER:
                    self._measure_command(command, self._repeats)
                worker.stop()
            self._measure_worker_startup()
            self.heavy_imports = HEAVY_PACKAGES & set().union(
                *map(self._list_imports, LIGHT_COMMANDS)
            )

    def _measure_command(self, command, repeats):
        self._measure_process(f"`{command}`", ["-m", "broadstreet", *command.split()], repeats)

    def _measure_process(self, name, arguments, repeats):
        def run_once():
            cpu_s, started = _get_children_cpu_s(), time.perf_counter()
            self._run_python(*arguments)
            return time.perf_counter() - started, _get_children_cpu_s() - cpu_s

        wall_s, cpu_s = map(median, zip(*(run_once() for _ in range(repeats)), strict=True))
        self.timings[name] = 1000 * wall_s, 1000 * cpu_s
        print_message(f"{name}: {wall_s:.2f} s")

    def _measure_endpoint(self, path):
        """Only the first request is timed, as a repeat may be answered from a cache."""
        started = time.perf_counter()
        if (status := self._fetch_status_code(path)) != 200:
            raise BenchmarkError(f"GET {path} answered {status}")
        self.timings[f"`GET {path}`"] = 1000 * (time.perf_counter() - started), None

    def _measure_worker_startup(self):
        started = time.perf_counter()
        with BROADSTREET.start(self._settings, self._source):
            wait_until(
                lambda: self._fetch_status_code("/readyz") == 200, 300, "the worker to be ready"
            )
            self.timings["`worker`, until ready"] = 1000 * (time.perf_counter() - started), None

    def _list_imports(self, command):
        result = self._run_python("-X", "importtime", "-m", "broadstreet", *command.split())
        return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}

    def _run_python(self, *arguments):
        result = subprocess.run(
            [sys.executable, *arguments],
            cwd=self._directory,
            env=build_environment(self._settings),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        if result.returncode:
            raise BenchmarkError(f"python {' '.join(arguments)} failed", result.stderr)
        return result

    def _fetch_status_code(self, path):
        connection = http.client.HTTPConnection(self._settings.http)
        with closing(connection), suppress(ConnectionError):
            connection.request("GET", path)
            response = connection.getresponse()
            response.read()
            return response.status


def _write_files(source, directory):
    """Write the input files to `directory`, and return the time of the newest post."""
    pairs = zip(*map(format_user_ids, source.friendships.T), strict=True)
    (directory / "follows.csv").write_text(
        "user,friend\n" + "".join(f"{a},{b}\n" for a, b in pairs)
    )
    sick, well = sorted(source.training_texts.sick), []
    with (directory / "posts.jsonl").open("wb") as file:
        for chunk in filter(len, source.iter_chunks()):
            file.write(b"\n".join([*source.encode_posts(chunk), b""]))
            well += chunk.text[::_LABELLED_STRIDE]
    labels = dict.fromkeys(well, False) | dict.fromkeys(sick, True)
    rows = [{"text": text, "sick": label} for text, label in labels.items()]
    (directory / "labelled.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(rows))
    return int(chunk.time[-1])


def _get_children_cpu_s():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
