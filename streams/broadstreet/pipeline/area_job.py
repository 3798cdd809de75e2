"""Scheduling of the area roll-up and cluster scan, which must not delay or stop risk scoring."""

import logging
import math
import time
from collections.abc import Callable

from broadstreet.areas import AreaAggregator
from broadstreet.areas.cluster_detector import ClusterDetector
from broadstreet.core.concurrency import run_in_thread
from broadstreet.kafka.producer import BatchProducer
from broadstreet.pipeline.delivery import run_deliveries
from broadstreet.pipeline.signal_publisher import SignalPublisher
from broadstreet_models.rules import HOUR_S

log = logging.getLogger(__name__)

_BUSY_INTERVAL_S = 5  # between roll-ups on a live feed that never pauses
_SETTLE_S = 2  # the pause after which a backlog counts as finished
_SCAN_TIMEOUT_S = 1
_RETRY_INTERVAL_S = 5
# The minimum pause after a step, as a multiple of its CPU time.
_IDLE_RATIO, _BACKLOG_IDLE_RATIO = 5, 40


class AreaJob:
    """`get_position` returns the stream time to count up to and the journal's sequence number.

    It returns None while this worker must not count.
    """

    def __init__(
        self,
        aggregator: AreaAggregator,
        producer: BatchProducer,
        get_position: Callable[[], tuple[int, int] | None],
    ) -> None:
        self._aggregator, self._get_position = aggregator, get_position
        store = aggregator.store
        self._detector = ClusterDetector(store.settings, store, aggregator.layout)
        self._publisher = SignalPublisher(store, producer, aggregator.layout)
        self._roll_up_throttle, self._scan_throttle = (
            _Throttle("Area roll-up"),
            _Throttle("Cluster scan"),
        )
        self._counted_position = self._scanned_position = 0, 0
        self._sequence_number = 0
        self._changed_at_s = self._counted_at_s = 0.0

    async def poll(self, *, has_backlog: bool = False) -> None:
        """Run the steps that are due. Their errors are logged, and they are repeated later."""
        position, now_s = self._get_position(), time.monotonic()
        if position is None:
            return
        idle_ratio = _BACKLOG_IDLE_RATIO if has_backlog else _IDLE_RATIO
        is_quiet = position[1] == self._sequence_number
        if not is_quiet:
            self._sequence_number, self._changed_at_s = position[1], now_s
        is_new_hour = position[0] // HOUR_S > self._counted_position[0] // HOUR_S
        is_due = is_quiet or is_new_hour or now_s > self._counted_at_s + _BUSY_INTERVAL_S
        if is_due and position != self._counted_position:
            await self._roll_up_throttle.run_step(lambda: self._roll_up(position), idle_ratio)
        if self._scanned_position != self._counted_position:
            # A backlog's days are scanned only once they end, so that timing changes no event.
            is_live = time.time() - position[0] < HOUR_S
            include_today = is_live or now_s > self._changed_at_s + _SETTLE_S
            await self._scan_throttle.run_step(
                lambda: self._scan(include_today, _SCAN_TIMEOUT_S), idle_ratio
            )

    async def deliver_messages(self) -> None:
        """Deliver cluster events and notifications until cancelled."""
        await run_deliveries(self._publisher.deliveries, lambda: bool(self._get_position()))

    async def run(self) -> None:
        """Count and scan up to the current position, then attempt each delivery once."""
        if position := self._get_position():
            await run_in_thread(self._roll_up, position)
            await run_in_thread(self._scan, True, math.inf)
            for delivery in self._publisher.deliveries:
                await run_in_thread(delivery.flush_queue, lambda: True)

    def _roll_up(self, position: tuple[int, int]) -> None:
        self._aggregator.roll_up(position[0], self._publisher.publish_alarms)
        self._counted_position, self._counted_at_s = position, time.monotonic()

    def _scan(self, include_today: bool, timeout_s: float) -> None:
        now, publish = self._counted_position[0], self._publisher.publish_clusters
        if self._detector.scan_days(now, publish, include_today, timeout_s):
            self._scanned_position = self._counted_position


class _Throttle:
    """Limits a step's share of the CPU, and delays its retry after an error."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._pause_start_s = self._cpu_s = 0.0

    async def run_step(self, step: Callable[[], None], idle_ratio: float) -> None:
        """Run `step` in a thread, once `idle_ratio` times the last step's CPU time has passed."""
        if time.monotonic() >= self._pause_start_s + idle_ratio * self._cpu_s:
            await run_in_thread(self._measure_step, step)

    def _measure_step(self, step: Callable[[], None]) -> None:
        start_cpu_s = time.thread_time()
        try:
            step()
        except Exception as error:
            log.warning("%s failed; retrying in %d s: %r", self._label, _RETRY_INTERVAL_S, error)
            self._pause_start_s, self._cpu_s = time.monotonic() + _RETRY_INTERVAL_S, 0
        else:
            self._pause_start_s, self._cpu_s = time.monotonic(), time.thread_time() - start_cpu_s
