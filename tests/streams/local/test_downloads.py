"""Downloads are atomic, verified and cached, and a failure names its cause."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from jgo.maven import _core as jgo_defaults

from broadstreet.core.errors import UserError
from broadstreet.local import executables, find_free_port, jars
from broadstreet.local.cache import ensure_cached


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "broadstreet"


class WrongJars(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"not a jar")

    def log_message(self, *_):
        pass


def test_concurrent_callers_populate_a_directory_once(cache):
    fills, together = [], threading.Barrier(8)

    def fill(directory):
        fills.append(directory)
        subprocess.run(["sleep", "0.1"], check=True)
        (directory / "file").write_text("whole")

    def fetch(_):
        together.wait()
        return (ensure_cached("thing", fill) / "file").read_text()

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(fetch, range(8))) == ["whole"] * 8
    assert fills == [cache / "thing"]


def test_what_an_interrupted_fetch_left_is_not_used():
    def raise_interrupt(directory):
        (directory / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ensure_cached("thing", raise_interrupt)
    directory = ensure_cached("thing", lambda directory: (directory / "whole").touch())
    assert [path.name for path in directory.glob("[a-z]*")] == ["whole"]


def test_a_cache_that_cannot_be_written_is_named(cache):
    cache.touch()
    with pytest.raises(UserError, match=r"cannot write to .*XDG_CACHE_HOME"):
        jars.get_class_path()


def test_a_jar_with_the_wrong_checksum_is_refused(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), WrongJars) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(jgo_defaults, "DEFAULT_REMOTE_REPOS", {"central": url})
        with pytest.raises(UserError, match="wrong checksum"):
            jars.get_class_path()
        server.shutdown()


def test_a_failed_download_of_kafka_gives_its_cause_in_one_line(monkeypatch):
    url = f"http://127.0.0.1:{find_free_port()}"
    monkeypatch.setattr(jgo_defaults, "DEFAULT_REMOTE_REPOS", {"central": url})
    with pytest.raises(UserError, match=r"^could not download Kafka \(.*refused\); check .*\Z"):
        jars.get_class_path()


def test_a_failed_download_of_redis_names_an_alternative_in_one_line(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(executables, "_CHANNEL", f"http://127.0.0.1:{find_free_port()}/channel")
    with pytest.raises(UserError, match=r"^could not download redis-server \(.*on PATH\Z"):
        executables.find_executable(executables.REDIS)


@pytest.mark.parametrize(
    ("program", "version_output", "is_used"),
    [
        (executables.JAVA, "echo 'openjdk 25.0.3 2026-04-21'", True),
        (executables.JAVA, "echo 'openjdk 21.0.4 2024-07-16'", False),
        (executables.JAVA, "echo 'Unrecognized option: --version'; exit 1", False),
        (executables.REDIS, "echo 'Redis server v=7.0.15 sha=0:0 bits=64'", True),
        (executables.REDIS, "echo 'Redis server v=6.2.6 sha=0:0 bits=64'", False),
    ],
)
def test_a_program_on_path_is_used_if_new_enough(
    tmp_path, monkeypatch, program, version_output, is_used
):
    on_path = tmp_path / program.command
    on_path.write_text(f"#!/bin/sh\n{version_output}\n")
    on_path.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    ensure_cached(f"{program.package}-{program.version}", lambda _: None)
    assert (executables.find_executable(program) == on_path) is is_used


FIRST_RUN = """
import asyncio
from broadstreet.kafka.topics import ensure_topics
from broadstreet.local import throwaway_servers
from broadstreet.settings import Settings
from broadstreet.store.connection import Store
with throwaway_servers(Settings()) as settings:
    asyncio.run(ensure_topics(settings))
    print(Store(settings).client.ping())
"""


@pytest.mark.long
@pytest.mark.timeout(900)
def test_two_first_runs_at_once_with_nothing_on_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))

    def run_first_time(_):
        return subprocess.run([sys.executable, "-c", FIRST_RUN], capture_output=True, text=True)

    with ThreadPoolExecutor(2) as threads:
        runs = list(threads.map(run_first_time, range(2)))
    said = "".join(run.stderr for run in runs)
    assert [run.stdout for run in runs] == ["True\n"] * 2, said
    for name in ("openjdk", "redis-server", "Apache Kafka"):
        assert said.count(f"Downloading {name}") == 1
