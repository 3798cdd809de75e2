"""The real pipeline, run once over files, on temporary servers. See docs/feeding.md."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import IO

from broadstreet.core.console import ProgressBar, ProgressCallback
from broadstreet.feed.sender import open_sender
from broadstreet.feed.staging import StagedRecords, create_staging
from broadstreet.kafka import clients
from broadstreet.kafka.consumer import list_partitions
from broadstreet.kafka.tail import tail_topic
from broadstreet.kafka.topics import TOPICS
from broadstreet.local import throwaway_servers
from broadstreet.settings import Settings
from broadstreet.store.checkpoint import read_checkpoint
from broadstreet.store.connection import Store
from broadstreet.store.quarantine import QuarantineStore
lazy from broadstreet.pipeline.forecast_job import ForecastListener

_PROGRESS_INTERVAL_S = 0.5
# The input is complete, so no partition is waited for, and no other worker waits for this one.
# One worker is no faster on more partitions, and one starts sooner and keeps events in order.
# An archive's clusters are not news, so nobody is notified.
_REPLAY_SETTINGS = {"idle_seconds": 0, "session_seconds": 300, "partitions": 1, "notify": None}


@contextmanager
def run_replay(
    settings: Settings,
    stage_inputs: Callable[[StagedRecords], None],
    show_progress: ProgressBar,
    on_forecast: ForecastListener | None = None,
) -> Iterator[Store]:
    """Run a worker over the records that `stage_inputs` stages, and yield the resulting store.

    `stage_inputs` runs while the servers start. They are removed when the block ends.
    """
    with ExitStack() as stack:
        with create_staging() as staged:

            def prepare() -> None:
                with show_progress("Starting", None), _reraise_interrupt():
                    _warm_up(settings)
                stage_inputs(staged)

            replay_settings = stack.enter_context(
                throwaway_servers(settings.replace(**_REPLAY_SETTINGS), prepare)
            )
            with (
                show_progress("Sending", len(staged)) as on_progress,
                open_sender(replay_settings, TOPICS, limit_time_span=False) as sender,
            ):
                sender.send_staged(staged, on_progress)
        store = stack.enter_context(closing(Store(replay_settings)))
        with show_progress("Working", len(staged) - staged.labels.count) as on_progress:
            asyncio.run(_run_worker(store, on_progress, on_forecast))
        QuarantineStore(store).reject_all()  # no later post can confirm them
        yield store


def copy_events(settings: Settings, file: IO[bytes], topic: str = "risk") -> None:
    """Write every event of `topic` to `file` as JSON Lines, in time order."""

    async def copy_topic() -> None:
        async for events in tail_topic(settings, topic, follow=False):
            file.writelines(event + b"\n" for event in events)

    asyncio.run(copy_topic())


def count_records(settings: Settings, names: tuple[str, ...]) -> dict[str, int]:
    """Return the number of records in each topic of `names`."""

    async def count_topics() -> dict[str, int]:
        counts = {}
        async with clients.open_consumer(settings) as consumer:
            for name in names:
                partitions = await list_partitions(consumer, settings.topic(name))
                counts[name] = sum((await consumer.end_offsets(partitions)).values())
        return counts

    return asyncio.run(count_topics())


def _warm_up(settings: Settings) -> None:
    """Import and compile the worker, and refuse a bad setting before any file is read."""
    from broadstreet.areas import compute_fingerprint
    from broadstreet.worker import main, resources  # noqa: F401

    compute_fingerprint(settings)
    resources.WorkerResources(settings)


@contextmanager
def _reraise_interrupt() -> Iterator[None]:
    """Raise `KeyboardInterrupt` again after the block: some modules suppress it on import."""
    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield
        return
    was_interrupted = False

    def handle_interrupt(*_: object) -> None:
        nonlocal was_interrupted
        was_interrupted = True
        raise KeyboardInterrupt

    previous_handler = signal.signal(signal.SIGINT, handle_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        if was_interrupted:
            raise KeyboardInterrupt


async def _run_worker(
    store: Store, on_progress: ProgressCallback, on_forecast: ForecastListener | None
) -> None:
    from broadstreet.core.concurrency import run_in_thread, run_until_first_completes
    from broadstreet.worker.main import Worker
    from broadstreet.worker.resources import WorkerResources

    async def report_progress() -> None:
        reported_count = 0
        while True:
            await asyncio.sleep(_PROGRESS_INTERVAL_S)
            positions = (await run_in_thread(read_checkpoint, store)).get_positions().values()
            stored_count = sum(position.offset or 0 for position in positions)
            on_progress(stored_count - reported_count)
            reported_count = stored_count

    worker = Worker(store.settings, WorkerResources(store.settings, on_forecast))
    await run_until_first_completes(worker.run(until_drained=True), report_progress())
