"""`broadstreet up`, as a user runs it."""

import asyncio
import shutil
import signal
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest
import redis

from broadstreet.local import find_free_port
from broadstreet.settings import Settings
from broadstreet.store.connection import Store
from tests.support.servers import (
    BackgroundCommand,
    build_environment,
    have_all_exited,
    read_values,
    wait_until,
)

POST = '{"user": "ana", "time": "2010-05-18T14:05:00Z", "sick": true}\n'


@pytest.fixture
def local():
    return Settings(
        kafka=f"localhost:{find_free_port()}",
        redis=f"redis://127.0.0.1:{find_free_port()}",
        redis_password='a "hard" one\nport 1',
        http=f"127.0.0.1:{find_free_port()}",
    )


def start(cli, settings, *options):
    up = cli.start("up", *options, settings=settings)
    up.wait_for("broadstreet is up")
    return up, psutil.Process(up.pid).children(recursive=True)


def test_a_post_is_processed_and_kept_for_the_next_run(cli, local, tmp_path):
    data = tmp_path / "dätä: 100%"
    up, children = start(cli, local, "--data", data)
    cli("feed", "-", input=POST, settings=local)
    with closing(Store(local)) as store:
        risk = wait_until(lambda: store.client.get("broadstreet:risk:ana"), 120)
    up.signal(signal.SIGINT)
    assert up.wait() == 0
    assert have_all_exited(children)
    assert "Traceback" not in up.stderr
    assert stat.S_IMODE(data.stat().st_mode) == 0o700

    up, children = start(cli, local, "--data", data, "--no-worker")
    with closing(Store(local)) as store:
        assert store.client.get("broadstreet:risk:ana") == risk
    assert b"ana" in asyncio.run(read_values(local, "tweets", 1))[0]
    with pytest.raises(redis.AuthenticationError):
        redis.Redis.from_url(local.redis).ping()
    assert "another `up` is using" in cli("up", "--data", data, check=False, settings=local).stderr
    up.signal(signal.SIGHUP)
    assert up.wait() == 0
    assert have_all_exited(children)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("worker", "worker has stopped"),
        pytest.param("redis-server", "Redis has stopped", marks=pytest.mark.long),
        pytest.param("java", "Kafka has stopped", marks=pytest.mark.long),
    ],
)
def test_up_fails_and_stops_the_rest_when_a_part_dies(cli, local, tmp_path, word, message):
    up, children = start(cli, local, "--data", tmp_path)
    next(child for child in children if word in (child.name(), child.cmdline()[-1])).kill()
    assert up.wait() == 1
    assert message in up.stderr
    assert have_all_exited(children)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kafka": "0.0.0.0:9092"}, "BROADSTREET_KAFKA must be one address on loopback"),
        ({"kafka": "127.0.0.1:1,127.0.0.1:2"}, "BROADSTREET_KAFKA must be one address"),
        ({"redis": "redis://:hunter2@0.0.0.0"}, "BROADSTREET_REDIS must be one address"),
        ({"redis": "rediss://127.0.0.1"}, "no TLS"),
        ({"kafka_tls": True}, "no TLS"),
    ],
)
def test_what_up_cannot_serve_safely_is_refused(cli, local, tmp_path, changes, message):
    done = cli("up", "--data", tmp_path / "data", settings=local.replace(**changes), check=False)
    assert done.returncode == 1
    assert message in done.stderr
    assert "hunter2" not in done.stderr
    assert not (tmp_path / "data").exists()


def fill_disk(path):
    with pytest.raises(OSError, match="No space left"):
        path.write_bytes(bytes(100_000_000))


@pytest.mark.parametrize("is_running", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_full_disk_is_named(cli, local, tmp_path, is_running):
    """The disk is a tmpfs that only the command's mount namespace has."""
    (disk := tmp_path / "disk").mkdir()
    script = f'mount -t tmpfs -o size={"64m" if is_running else "4k"} none "$0" && exec "$@"'
    in_namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, disk]
    if not shutil.which("unshare") or subprocess.run([*in_namespace, "true"]).returncode:
        pytest.skip("this system has no user namespaces")
    command = [sys.executable, "-m", "broadstreet", "up", "--no-worker", "--data", disk]
    up = BackgroundCommand([*in_namespace, *command], build_environment(local), tmp_path / "up")
    cli.started.append(up)
    if is_running:
        up.wait_for("broadstreet is up")
        fill_disk(Path(f"/proc/{up.pid}/root{disk}/filler"))
    assert up.wait() == 1
    assert f"the disk that holds {disk}/kafka is full" in up.stderr
    assert "Traceback" not in up.stderr
