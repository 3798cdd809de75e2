"""Sending records in an order in which a running worker finds none of them late."""

import asyncio
import threading
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager

import numpy as np

from broadstreet.core.console import ProgressCallback
from broadstreet.core.errors import UserError
from broadstreet.core.timestamps import MAX_TIME_S
from broadstreet.feed.staging import StagedRecords
from broadstreet.files.jsonl_encoder import get_sort_key, parse_line_time
from broadstreet.kafka import clients
from broadstreet.kafka.producer import PRODUCER_OPTIONS, BatchProducer
from broadstreet.kafka.topics import ensure_topics
from broadstreet.settings import Settings
from broadstreet_models.rules import HOUR_S

_CLOSE_TIMEOUT_S = 1


class Sender:
    """Each method returns after Kafka's acknowledgement, and passes counts to `on_progress`."""

    def __init__(self, batch_producer: BatchProducer, max_span_s: int | None) -> None:
        self._producer, self._max_span_s = batch_producer, max_span_s
        self._sent_count = 0

    def send_staged(
        self, staged: StagedRecords, on_progress: ProgressCallback = lambda count: None
    ) -> None:
        """Send `staged`, with the posts last, so that notices and follows apply to them."""
        self.send_in_order("labels", staged.labels.read_batches(), on_progress)
        self.send_in_order("follows", staged.follows.read_batches(), on_progress)
        self.send_in_order("tweets", staged.notices.read_batches(), on_progress)
        self.send_posts(staged.posts.read_batches(), on_progress)

    def send_in_order(
        self,
        topic: str,
        batches: Iterable[Sequence[bytes]],
        on_progress: ProgressCallback = lambda count: None,
    ) -> None:
        """Send `batches` to `topic`, in order."""
        for records in batches:
            self._producer.send_records(topic, records)()
            on_progress(len(records))

    def send_posts(
        self, batches: Iterable[Sequence[bytes]], on_progress: ProgressCallback = lambda count: None
    ) -> None:
        """Send the sorted `batches` round-robin, so that all partitions advance together."""
        for records in batches:
            for posts in self._split_by_time_span(records):
                sequence_numbers = np.arange(self._sent_count, self._sent_count + len(posts))
                self._producer.send_records("tweets", posts, hashes=sequence_numbers)()
                self._sent_count += len(posts)
                on_progress(len(posts))

    def _split_by_time_span(self, posts: Sequence[bytes]) -> Iterator[Sequence[bytes]]:
        """Split `posts` into chunks of at most `max_span_s`, so a stalled partition is not late."""
        start = 0
        while start < len(posts):
            end = len(posts)
            if (
                self._max_span_s
                and (limit_s := parse_line_time(posts[start]) + self._max_span_s) <= MAX_TIME_S
            ):
                end = bisect_left(posts, get_sort_key(limit_s), start)
            yield posts[start:end]
            start = end


@contextmanager
def open_sender(
    settings: Settings, topics: tuple[str, ...], *, limit_time_span: bool = True
) -> Iterator[Sender]:
    """Create the missing `topics` and connect. Kafka's errors become `UserError`.

    `limit_time_span` may be false if no worker runs until everything has been sent.
    """
    opened: Future[BatchProducer] = Future()
    finished: Future[None] = Future()

    async def keep_connection() -> None:
        try:
            await ensure_topics(settings, topics)
            async with (
                asyncio.timeout(None) as close_timeout,
                clients.open_producer(settings, **PRODUCER_OPTIONS) as producer,
            ):
                opened.set_result(BatchProducer(settings, producer))
                await asyncio.wrap_future(finished)
                # Only a failure leaves anything to flush, and that would be retried for ever.
                close_timeout.reschedule(asyncio.get_running_loop().time() + _CLOSE_TIMEOUT_S)
        except Exception as error:
            if not opened.done():
                opened.set_exception(error)

    # The loop has a thread of its own, as the caller may block on a pipe.
    thread = threading.Thread(target=lambda: asyncio.run(keep_connection()), daemon=True)
    thread.start()
    try:
        yield Sender(
            opened.result(), round(settings.late_hours * HOUR_S) if limit_time_span else None
        )
    except clients.KafkaError as error:
        raise asyncio.run(clients.translate_error(settings, error)) from None
    except TimeoutError:
        raise UserError(f"Kafka at {settings.kafka} stopped answering") from None
    finally:
        finished.set_result(None)
    thread.join()
