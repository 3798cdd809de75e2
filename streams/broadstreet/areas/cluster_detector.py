"""The scan of each day whose cases have changed. Redis holds all of its state."""

import math
import time
from collections.abc import Callable
from zoneinfo import ZoneInfo

from broadstreet.areas.events import ClusterEvent, build_cluster_event
from broadstreet.settings import Settings
from broadstreet.store.area_counts import AreaStore
from broadstreet.store.clusters import ClusterStore
from broadstreet.store.connection import Store
from broadstreet_models.areas.calendar import to_local_day
from broadstreet_models.areas.counts import sum_published
from broadstreet_models.areas.zones import Layout
from broadstreet_models.arrays import Records
from broadstreet_models.clusters.cases import MAX_CLUSTER_DAYS, WINDOW_DAYS
from broadstreet_models.clusters.detection import detect_clusters
from broadstreet_models.clusters.tracking import track_clusters
from broadstreet_models.rules import HOUR_S

type PublishClusters = Callable[[list[ClusterEvent], list[ClusterEvent]], object]
"""Durably accepts the events for the topic, and those of new clusters."""


class ClusterDetector:
    """Must not run at the same time as the roll-up. Safe to interrupt and to repeat."""

    def __init__(self, settings: Settings, store: Store, layout: Layout) -> None:
        self._area_store, self._cluster_store = AreaStore(store), ClusterStore(store)
        self._layout = layout
        self._is_aggregate_only = settings.aggregate_only
        self._zone = ZoneInfo(settings.timezone)
        self._late_s = round(settings.late_hours * HOUR_S)
        self._window_days = min(WINDOW_DAYS, math.ceil(settings.history_days))
        self._cases: dict[int, Records] = {}

    def scan_days(
        self, now: int, publish: PublishClusters, include_today: bool, timeout_s: float = math.inf
    ) -> bool:
        """Scan the changed days before that of `now`, and with `include_today` that day too.

        No day is started after `timeout_s`. Returns whether every changed day has been scanned.
        """
        deadline_s, today = time.monotonic() + timeout_s, to_local_day(now, self._zone)
        days = self._cluster_store.read_unscanned_days()
        self._cases = {day: cases for day, cases in self._cases.items() if day not in days}
        while days and days[0] < today + include_today and time.monotonic() < deadline_s:
            self._scan_day(days[0], days[0] < today, publish)
            del days[0]
        oldest_day = min([to_local_day(now - self._late_s, self._zone), *days])
        self._cluster_store.expire_days("cases", before=oldest_day - self._window_days + 1)
        if self._is_aggregate_only:
            self._cluster_store.expire_days("sketches", before=oldest_day - MAX_CLUSTER_DAYS + 1)
        return not days

    def _scan_day(self, day: int, day_ended: bool, publish: PublishClusters) -> None:
        sketch_days = range(day - min(MAX_CLUSTER_DAYS, self._window_days) + 1, day + 1)
        sketches = self._cluster_store.read_sketches(sketch_days) if self._is_aggregate_only else []
        found = detect_clusters(self._load_window(day), self._layout, abs(day), day_ended, sketches)
        *earlier, previous = self._cluster_store.read_clusters(
            range(day - MAX_CLUSTER_DAYS, day + 1)
        )
        remainders = self._read_remainders(day) if found else []
        update = track_clusters(day, day_ended, found, previous, earlier, remainders)
        due, new = (
            [build_cluster_event(self._layout, day, cluster) for cluster in clusters]
            for clusters in (update.due, update.new)
        )
        publish(due, new)
        self._cluster_store.write_clusters(day, update.stored)

    def _load_window(self, last_day: int) -> list[Records]:
        days = range(last_day - self._window_days + 1, last_day + 1)
        missing = [day for day in days if day not in self._cases]
        self._cases |= zip(missing, self._cluster_store.read_cases(missing), strict=True)
        self._cases = {day: self._cases[day] for day in days}
        return list(self._cases.values())

    def _read_remainders(self, last_day: int) -> list[int]:
        """Return each recent day's published sick total less its published areas, oldest first."""
        days = range(last_day - MAX_CLUSTER_DAYS + 1, last_day + 1)
        totals, areas = self._area_store.read_totals(days), self._area_store.read_areas(days)
        return [
            (sick or 0) - sum_published(counts)[1]
            for (_, sick), counts in zip(totals, areas, strict=True)
        ]
