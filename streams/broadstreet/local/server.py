"""What the local Kafka and Redis share: a directory, a port, a log, and a life cycle."""

import os
import re
import shutil
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Self

from broadstreet.core.errors import UserError
from broadstreet.core.processes import ManagedProcess
from broadstreet.local.ports import LOOPBACK, check_address, find_free_port, join_address

_START_TIMEOUT_S = 180
_MIN_FREE_BYTES = 4_000_000


class Server(ABC):
    """One server. It can be stopped or killed, and started again on the same data and port.

    `config` overrides the server's own settings, and is read at each start. As a context
    manager, the server is ready on entry and stopped on exit.
    """

    name: ClassVar[str]
    _ready_line: ClassVar[str]

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        config: Mapping[str, object] | None = None,
        host: str = LOOPBACK,
    ) -> None:
        self.folder = folder.absolute()
        self.host = host
        self.port = port or find_free_port()
        self.config = dict(config or {})
        self.log = self.folder / "server.log"
        self._process: ManagedProcess | None = None

    @property
    def address(self) -> str:
        return join_address(self.host, self.port)

    @property
    def pid(self) -> int:
        assert self._process, "the server has not been started"
        return self._process.process.pid

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.running

    def start(self) -> None:
        """Return once the server accepts clients."""
        self.launch()
        self.wait_until_ready()

    def launch(self) -> None:
        """Start the process without waiting for it. The first call may download the server."""
        self.check_port()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self.folder.chmod(0o700)
            self.check_disk_space()
            self._process = self._spawn_process(self._prepare())
        except OSError as error:
            raise UserError(f"{self.name} cannot start in {self.folder}: {error}") from None

    def check_disk_space(self) -> None:
        """Raise `UserError` if the disk is full, which the server could not even log."""
        usage = shutil.disk_usage(self.folder)
        if usage.total and usage.free < _MIN_FREE_BYTES:  # some file systems report no size
            raise UserError(
                f"the disk that holds {self.folder} is full ({usage.free / 1e6:.1f} MB free), so "
                f"{self.name} cannot run; free some space, or change --data or TMPDIR"
            )

    def check_port(self) -> None:
        try:
            check_address(self.host, self.port)
        except OSError as error:
            raise UserError(
                f"{self.name} cannot listen on {self.address} ({os.strerror(error.errno or 0)}); "
                f"stop what is there, or set BROADSTREET_{self.name.upper()} to another port"
            ) from None

    def wait_until_ready(self) -> None:
        # Polls the log, because another program might be listening on the port.
        deadline = time.monotonic() + _START_TIMEOUT_S
        while self._ready_line not in self._read_log():
            self.check_disk_space()
            if not self.running or time.monotonic() > deadline:
                self.kill()
                raise UserError(f"{self.name} did not start: {self.find_error_line()}")
            time.sleep(0.02)

    def stop(self) -> None:
        """Shut down cleanly. Safe to call on a server that is not running."""
        if self._process:
            self._process.stop()

    def kill(self) -> None:
        """Send SIGKILL. Safe to call on a server that is not running."""
        if self._process:
            self._process.kill()

    def restart(self) -> None:
        self.stop()
        self.start()

    def find_error_line(self) -> str:
        """Return the log line that most likely says why the server exited."""
        lines = [line for line in self._read_log().splitlines() if line[:1].strip()]
        error_lines = [line for line in lines if re.search(r"Exception|Error| # ", line)]
        return (error_lines or lines or ["its log is empty"])[-1][:300]

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _spawn_process(self, command: Sequence[str | Path]) -> ManagedProcess:
        with self.log.open("wb") as log:
            return ManagedProcess(
                command, cwd=self.folder, stdout=log, stderr=subprocess.STDOUT, umask=0o077
            )

    def _read_log(self) -> str:
        return self.log.read_text("utf-8", errors="replace")

    @abstractmethod
    def _prepare(self) -> Sequence[str | Path]:
        """Write the server's files into `folder`, and return the command to run there."""
