"""Child processes and temporary directories that are cleaned up even after SIGKILL.

Each has a watchdog: a shell blocked on a pipe that only this process writes to. When this process
exits, the kernel closes the pipe, and the watchdog cleans up.
"""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any


class ManagedProcess:
    """A child process in its own process group, so that Ctrl-C does not reach it."""

    def __init__(self, command: Sequence[str | Path], **popen_options: Any) -> None:
        self._watchdog = _start_watchdog("kill -s KILL 0")
        self.process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, process_group=self._watchdog.pid, **popen_options
        )

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def stop(self, timeout_s: float = 30) -> None:
        """Send SIGTERM, and SIGKILL after `timeout_s`. Idempotent."""
        try:
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(timeout_s)
        finally:
            self.kill()

    def kill(self) -> None:
        """Kill the process and its descendants. Idempotent."""
        self.process.kill()
        self.process.wait()
        _stop_watchdog(self._watchdog, run_script=True)


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a new directory with mode 0700, and delete it afterwards."""
    directory = tempfile.mkdtemp(prefix="broadstreet-")
    # The delay lets child processes that write there exit first.
    watchdog = _start_watchdog('sleep 1; rm -rf -- "$1"', directory)
    try:
        yield Path(directory)
    finally:
        shutil.rmtree(directory, ignore_errors=True)
        _stop_watchdog(watchdog, run_script=False)


def _start_watchdog(script: str, *arguments: str) -> subprocess.Popen[bytes]:
    """Start a shell that leads a new process group, and runs `script` once its pipe closes."""
    return subprocess.Popen(
        ["/bin/sh", "-c", f"trap '' HUP INT TERM; read -r _; {script}", "sh", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )


def _stop_watchdog(watchdog: subprocess.Popen[bytes], *, run_script: bool) -> None:
    if not run_script:
        watchdog.kill()
    assert watchdog.stdin
    watchdog.stdin.close()
    watchdog.wait()
