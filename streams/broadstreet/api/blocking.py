"""Running a job that starts event loops from a thread that already runs one, as in Jupyter."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from broadstreet.core.console import ProgressBar, ProgressCallback, show_progress


class _CancelledError(Exception):
    pass


def run_outside_event_loop[T](job: Callable[[ProgressBar], T]) -> T:
    """Call `job` with a progress bar factory, in another thread if an event loop is running.

    After a `KeyboardInterrupt`, that thread stops at its next progress update and is awaited.
    """
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        has_running_loop = False
    else:
        has_running_loop = True
    if not has_running_loop:
        return job(show_progress)
    cancelled = threading.Event()

    @contextmanager
    def show_cancellable_progress(
        description: str, total: float | None
    ) -> Iterator[ProgressCallback]:
        with show_progress(description, total) as on_progress:

            def update_progress(amount: float) -> None:
                if cancelled.is_set():
                    raise _CancelledError
                on_progress(amount)

            update_progress(0)
            yield update_progress

    with ThreadPoolExecutor(1) as executor:
        # Start the thread first: an interrupt while it starts would leave it unjoined.
        executor.submit(int).result()
        try:
            return executor.submit(job, show_cancellable_progress).result()
        finally:
            cancelled.set()
