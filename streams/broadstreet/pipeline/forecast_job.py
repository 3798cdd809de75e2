"""Closes each day that every shard has reached: stores its census and publishes its forecasts.

One worker runs this, off the path from post to alert. The forecaster's state is stored after the
outputs and the snapshots are deleted last, so a crash repeats events byte for byte and loses none.
"""

import logging
import time
from collections.abc import Callable, Collection
from itertools import compress

import numpy as np

from broadstreet.core.concurrency import run_in_thread
from broadstreet.kafka import clients
from broadstreet.kafka.consumer import list_partitions
from broadstreet.kafka.producer import BatchProducer
from broadstreet.schema.forecast_encoder import encode_forecasts
from broadstreet.store.census import write_census
from broadstreet.store.connection import Store
from broadstreet.store.forecast_state import erase_forecasts, read_forecaster, write_forecaster
from broadstreet.store.forecast_view import ForecastView
from broadstreet.store.journal import Journal
from broadstreet.store.snapshots import SnapshotBuffer
from broadstreet_models.arrays import Ints, hash_values, join_records, search_sorted
from broadstreet_models.census import CENSUS
from broadstreet_models.forecast.forecaster import DayForecast
from broadstreet_models.rules import DAY_S

log = logging.getLogger(__name__)

_RETRY_INTERVAL_S = 5

type ForecastListener = Callable[[DayForecast], None]


class ForecastJob:
    """Does nothing unless `is_enabled`. `listener` gets each day, again if that day is retried."""

    def __init__(
        self,
        store: Store,
        producer: BatchProducer,
        listener: ForecastListener | None,
        *,
        is_enabled: bool,
    ) -> None:
        self._store, self._producer, self._listener = store, producer, listener
        self._is_enabled = is_enabled and not store.settings.aggregate_only
        self._buffer, self._view = SnapshotBuffer(store), ForecastView(store)
        self._closed_day, self._next_run_s, self._topic_exists = -1, 0.0, False

    async def poll(self) -> None:
        """As `run`, but an error is logged and retried, so that it cannot stop risk scoring."""
        if time.monotonic() >= self._next_run_s:
            try:
                await self.run()
            except Exception as error:
                log.warning("The forecast failed; retrying in %d s: %r", _RETRY_INTERVAL_S, error)
                self._next_run_s = time.monotonic() + _RETRY_INTERVAL_S

    async def run(self) -> None:
        """Close the days that have become complete."""
        if not self._is_enabled:
            return
        last_day = await run_in_thread(self._buffer.read_last_complete_day)
        if last_day > self._closed_day:
            self._topic_exists = self._topic_exists or await self._check_topic()
            await run_in_thread(self._close_days, last_day)
            self._closed_day = last_day

    async def _check_topic(self) -> bool:
        topic = self._store.settings.topic("forecasts")
        async with clients.open_consumer(self._store.settings) as consumer:
            exists = bool(await list_partitions(consumer, topic))
        if not exists:
            log.warning("%s is missing, so forecasts go only to Redis", topic)
        return exists

    def _close_days(self, last_day: int) -> None:
        forecaster, forgotten = read_forecaster(self._store), self._read_forgotten_digests()
        forecaster.remove_users(forgotten)
        snapshots = self._buffer.read_snapshots(last_day)
        snapshots = {day: each.exclude_users(forgotten) for day, each in snapshots.items()}
        previous_day, census, latest = forecaster.model.day, [], None
        confirmations: list[Callable[[], None]] = []
        for latest, census_rows in forecaster.close_days(snapshots, last_day):
            census.append(census_rows)
            confirmations += self._publish_day(latest, is_current=latest.day == last_day)
            if self._listener:
                self._listener(latest)
        if latest is not None:
            self._remove_stale_keys(latest.users if latest.day == last_day else [])
            for confirm in confirmations:
                confirm()
            write_census(self._store, join_records(census, CENSUS))
            write_forecaster(self._store, forecaster, previous_day)
            # A user who was erased meanwhile has just been written again.
            if len(digests := np.setdiff1d(self._read_forgotten_digests(), forgotten)):
                rows = np.flatnonzero(np.isin(latest.rows["digest"], digests))
                erase_forecasts(self._store, latest.users[rows].tolist(), digests)
        self._buffer.delete_days(snapshots)

    def _publish_day(self, forecast: DayForecast, *, is_current: bool) -> list[Callable[[], None]]:
        """Start producing `forecast`, and set its keys if `is_current`. Returns confirmations."""
        # A day that is over by the wall clock is being replayed, and the next day replaces it.
        remaining_s = int((forecast.day + 1) * DAY_S - time.time())
        ttl_s = min(remaining_s if remaining_s > 0 else DAY_S, self._store.settings.retention_s)
        confirmations = []
        for users, digests, forecasts, events in encode_forecasts(forecast):
            if is_current:
                texts = list(map(bytes.decode, events))
                self._view.write_forecasts(users, forecasts, texts, ttl_s)
            if self._topic_exists:
                keys = list(map(str.encode, users))
                confirmations.append(
                    self._producer.send_records("forecasts", events, keys, digests)
                )
        return confirmations

    def _remove_stale_keys(self, current_users: Collection[str]) -> None:
        current_hashes, stale_users = np.sort(hash_values(current_users)), list[str]()
        for users in self._view.scan_users():
            stale_users += compress(users, ~search_sorted(current_hashes, hash_values(users))[1])
        self._view.remove_users(stale_users)

    def _read_forgotten_digests(self) -> Ints:
        return np.array(Journal(self._store).read_forgotten_digests(), np.int64)
