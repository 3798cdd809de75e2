"""What `up` runs: a persistent local Kafka and Redis, and a worker."""

import asyncio
import fcntl
import ipaddress
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NoReturn
from urllib.parse import unquote, urlsplit

from broadstreet.core.errors import UserError
from broadstreet.core.processes import ManagedProcess
from broadstreet.kafka.connection import build_security_options
from broadstreet.kafka.topics import ensure_topics
from broadstreet.local.kafka import KafkaServer
from broadstreet.local.ports import LOOPBACK
from broadstreet.local.redis import RedisServer
from broadstreet.local.server import Server
from broadstreet.settings import Settings
from broadstreet.store.connection import Store
from broadstreet.store.errors import REDIS_ERRORS
from broadstreet_models.rules import HOUR_S

_OTHER_SERVERS_HINT = "to use other servers, run `broadstreet worker`"


def run_local_deployment(
    settings: Settings, data_directory: Path, with_worker: bool, on_ready: Callable[[str], None]
) -> None:
    """Run servers in `data_directory` until a signal. Raises `UserError` if any process exits.

    The worker stops first, so that it can finish its batch while the servers still respond.
    `on_ready` gets the URL of Redis, without its password.
    """
    redis = _configure_redis(settings, data_directory / "redis")
    servers = [_configure_kafka(settings, data_directory / "kafka"), redis]
    _install_interrupt_handlers(signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    with suppress(KeyboardInterrupt), _lock_directory(data_directory), ExitStack() as stack:
        for server in servers:
            server.check_port()
        for server in servers:
            stack.callback(server.stop)
            server.launch()
        for server in servers:
            server.wait_until_ready()
        asyncio.run(ensure_topics(settings))
        worker = None
        if with_worker:
            worker = ManagedProcess([sys.executable, "-m", "broadstreet", "worker"])
            stack.callback(worker.stop)
        on_ready(redis.url)
        _monitor_processes(settings, servers, worker)


def _configure_kafka(settings: Settings, directory: Path) -> KafkaServer:
    if build_security_options(settings)["security_protocol"] != "PLAINTEXT":
        raise UserError(f"the local Kafka has no TLS or SASL; {_OTHER_SERVERS_HINT}")
    host, port = _parse_loopback_address("BROADSTREET_KAFKA", f"//{settings.kafka}", 9092)
    return KafkaServer(directory, port, host=host)


def _configure_redis(settings: Settings, directory: Path) -> RedisServer:
    host, port = _parse_loopback_address("BROADSTREET_REDIS", settings.redis, 6379)
    if not settings.redis.startswith("redis://"):
        raise UserError(
            f"the local Redis has no TLS, and its URL starts redis://; {_OTHER_SERVERS_HINT}"
        )
    url = urlsplit(settings.redis)
    if url.username not in (None, "", "default"):
        raise UserError(f"the local Redis has no named users; {_OTHER_SERVERS_HINT}")
    config = {"appendonly": "yes"}
    if password := unquote(url.password or "") or settings.redis_password:
        escaped = "".join(f"\\x{byte:02x}" for byte in password.encode())
        config["requirepass"] = f'"{escaped}"'
    return RedisServer(directory, port, config, host)


def _parse_loopback_address(variable: str, url: str, default_port: int) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(url)
        host = LOOPBACK if parts.hostname == "localhost" else parts.hostname or ""
        if ipaddress.ip_address(host).is_loopback:
            return host, parts.port or default_port
    raise UserError(
        f"{variable} must be one address on loopback, such as {LOOPBACK}; {_OTHER_SERVERS_HINT}"
    )


def _install_interrupt_handlers(*signals: signal.Signals) -> None:
    for number in signals:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as nohup leaves SIGHUP
            signal.signal(number, signal.default_int_handler)


@contextmanager
def _lock_directory(data_directory: Path) -> Iterator[None]:
    """Lock `data_directory`. Redis takes no lock, so two servers would corrupt its files."""
    try:
        data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (data_directory / "up.lock").open("w")
    except OSError as error:
        raise UserError(
            f"cannot keep data in {data_directory} ({error.strerror}); change --data"
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"another `up` is using {data_directory}; stop it, or change --data"
            ) from None
        yield


def _monitor_processes(
    settings: Settings, servers: list[Server], worker: ManagedProcess | None
) -> NoReturn:
    next_rewrite_at = time.monotonic()
    while True:
        for server in servers:
            server.check_disk_space()
            if not server.running:
                raise UserError(f"{server.name} has stopped; its log is {server.log}")
        if worker and not worker.running:
            raise UserError(f"the worker has stopped, with status {worker.process.returncode}")
        if time.monotonic() >= next_rewrite_at:
            _rewrite_redis_files(settings)
            next_rewrite_at = time.monotonic() + HOUR_S
        time.sleep(0.2)


def _rewrite_redis_files(settings: Settings) -> None:
    """Rewrite the append-only file, which otherwise retains expired and erased data."""
    with suppress(*REDIS_ERRORS), closing(Store(settings)) as store:
        store.client.bgrewriteaof()
