"""At-least-once delivery from a queue in Redis to a receiver that may be down."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Sequence

from broadstreet.core.concurrency import run_in_thread
from broadstreet.store.delivery_queue import DeliveryQueue

log = logging.getLogger(__name__)

_POLL_INTERVAL_S = 0.5
_MAX_RETRY_INTERVAL_S = 30
_STOP_TIMEOUT_S = 1


class Delivery:
    """Passes each message in `queue` to `send`, which raises on failure. `label` is for logs."""

    def __init__(self, label: str, queue: DeliveryQueue, send: Callable[[bytes], object]) -> None:
        self.queue, self._label, self._send = queue, label, send
        self._lock = threading.Lock()
        self._failure_count = 0

    def flush_queue(self, is_allowed: Callable[[], bool]) -> None:
        """Send messages while `is_allowed()`, until one fails. The failure is logged."""
        with self._lock:
            try:
                messages = self.queue.read_messages() if is_allowed() else []
                # Retries start at different messages, so that a rejected one blocks no other.
                start = self._failure_count // 4 % max(1, len(messages))
                for message_id, message in messages[start:] + messages[:start]:
                    if not is_allowed():
                        return
                    self._send(message)
                    self.queue.remove_message(message_id)
                self._failure_count = 0
            except Exception as error:
                self._failure_count += 1
                log.warning("Delivery to %s failed, and will be retried: %r", self._label, error)

    def run_until_stopped(self, stop: threading.Event, is_owner: Callable[[], bool]) -> None:
        """Flush the queue while `is_owner()`, with exponential backoff, until `stop` is set."""
        while not stop.wait(
            min(_POLL_INTERVAL_S * 2 ** min(self._failure_count, 10), _MAX_RETRY_INTERVAL_S)
        ):
            self.flush_queue(lambda: is_owner() and not stop.is_set())


async def run_deliveries(deliveries: Sequence[Delivery], is_owner: Callable[[], bool]) -> None:
    """Run `deliveries` until cancelled.

    Each has a daemon thread, so a receiver that hangs delays no other.
    """
    stop = threading.Event()
    threads = [
        threading.Thread(target=each.run_until_stopped, args=(stop, is_owner), daemon=True)
        for each in deliveries
    ]
    for thread in threads:
        thread.start()
    try:
        await asyncio.Event().wait()
    finally:
        stop.set()
        # A message that is in flight is sent again unless its removal precedes the session's end.
        deadline_s = time.monotonic() + _STOP_TIMEOUT_S
        for thread in threads:
            await run_in_thread(thread.join, max(0, deadline_s - time.monotonic()))
