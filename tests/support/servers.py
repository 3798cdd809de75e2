"""Helpers for the real servers: waiting, a Redis Cluster, and the command as a subprocess."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import msgspec
import psutil
import redis

from broadstreet.core.processes import ManagedProcess
from broadstreet.kafka import clients
from broadstreet.local import RedisServer, find_free_port
from broadstreet.settings import Settings

SLOTS = 16384


def wait_until(check, timeout_s=60, description="the condition"):
    """Return the first true value of `check()`, or fail."""
    deadline = time.monotonic() + timeout_s
    while not (value := check()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s for {description}"
        time.sleep(0.05)
    return value


def have_all_exited(processes):
    """Whether none of these psutil processes runs. An orphan may wait long to be reaped."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


def reset_signal_handlers():
    """For `preexec_fn`: a test run in the background would pass on signals that it ignores."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


async def read_values(settings, name, count):
    """The first `count` committed values of a topic, waiting for them."""
    options = {"auto_offset_reset": "earliest", "isolation_level": "read_committed"}
    async with clients.open_consumer(settings, settings.topic(name), **options) as consumer:
        return [(await consumer.getone()).value for _ in range(count)]


@contextmanager
def start_redis_cluster(directory, size=3):
    """Yield the servers of a cluster that shares its slots evenly and is ready."""
    with ExitStack() as stack:
        config = {"cluster-enabled": "yes"}
        nodes = [
            RedisServer(
                directory / f"node-{index}", config=config | {"cluster-port": find_free_port()}
            )
            for index in range(size)
        ]
        clients = []
        for index, node in enumerate(nodes):
            stack.enter_context(node)
            client = stack.enter_context(redis.Redis.from_url(node.url))
            first, last = SLOTS * index // size, SLOTS * (index + 1) // size - 1
            client.execute_command("CLUSTER", "ADDSLOTSRANGE", first, last)
            client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
            for other in nodes[:index]:
                bus_port = other.config["cluster-port"]
                client.execute_command("CLUSTER", "MEET", other.host, other.port, bus_port)
            clients.append(client)
        wait_until(lambda: all(map(_is_cluster_ready, clients)), description="the cluster")
        yield nodes


def _is_cluster_ready(client):
    return client.execute_command("CLUSTER INFO")["cluster_state"] == "ok"


def build_environment(settings=None):
    """This process's environment, with `settings` in place of any BROADSTREET_ variables."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith("BROADSTREET_")}
    defaults = Settings()
    for name, value in msgspec.structs.asdict(settings or defaults).items():
        if value != getattr(defaults, name):
            text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
            variables[f"BROADSTREET_{name.upper()}"] = text
    return variables


class BackgroundCommand(ManagedProcess):
    """A command that is running, with its output going to files."""

    def __init__(self, command, env, output_stem):
        self._out, self._err = output_stem.with_suffix(".out"), output_stem.with_suffix(".err")
        with self._out.open("wb") as out, self._err.open("wb") as err:
            super().__init__(
                command, env=env, stdout=out, stderr=err, preexec_fn=reset_signal_handlers
            )
        self.pid = self.process.pid

    @property
    def stdout(self):
        return self._out.read_text("utf-8")

    @property
    def stderr(self):
        return self._err.read_text("utf-8")

    def wait_for(self, text, timeout_s=120):
        """Return once either stream holds `text`; fail at once if the command ends first."""

        def has_printed():
            running = self.running
            found = text in self.stdout or text in self.stderr
            assert found or running, f"exited without printing {text!r}:\n{self.stderr}"
            return found

        wait_until(has_printed, timeout_s, repr(text))

    def wait(self, timeout_s=60):
        return self.process.wait(timeout_s)

    def signal(self, number=signal.SIGTERM):
        self.process.send_signal(number)


class Cli:
    """Runs `python -m broadstreet`. Without `settings`, a command sees only the defaults."""

    def __init__(self, directory):
        self._directory = directory
        self.started = []

    def __call__(self, *args, settings=None, env=None, input=None, check=True, timeout_s=200):
        """Run to the end, and return the `CompletedProcess`, with its output as text."""
        done = subprocess.run(
            _build_command(args),
            env=build_environment(settings) | (env or {}),
            input=input or "",
            capture_output=True,
            encoding="utf-8",
            timeout=timeout_s,
        )
        assert not check or done.returncode == 0, f"exit {done.returncode}:\n{done.stderr}"
        return done

    def start(self, *args, settings=None, env=None):
        """Run in the background until stopped, or until the test ends."""
        output_stem = self._directory / f"{args[0]}-{len(self.started)}"
        self.started.append(
            BackgroundCommand(
                _build_command(args), build_environment(settings) | (env or {}), output_stem
            )
        )
        return self.started[-1]


def _build_command(args):
    return [sys.executable, "-m", "broadstreet", *map(str, args)]
