"""Queries of the stored counts. No result describes a group of under five people."""

import sys
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import batched
from typing import NamedTuple

from broadstreet.areas.config import compute_fingerprint, load_layout
from broadstreet.areas.events import (
    ClusterEvent,
    OutbreakEvent,
    build_cluster_event,
    build_outbreak_event,
)
from broadstreet.core.errors import UserError
from broadstreet.settings import Settings
from broadstreet.store.area_counts import AreaStore, Index
from broadstreet.store.clusters import ClusterStore
from broadstreet.store.connection import Store
from broadstreet_models.areas.alarms import compute_series
from broadstreet_models.areas.calendar import to_date, to_day_number
from broadstreet_models.areas.ears import HISTORY_DAYS
from broadstreet_models.areas.zones import NO_AREA
from broadstreet_models.clusters.cases import SERIES_DAYS
from broadstreet_models.clusters.records import TrackedCluster
from broadstreet_models.syndromes import Syndrome

_DAYS_PER_READ = 32


class DayTotal(NamedTuple):
    """The whole feed's posts, located or not. None is a gap in the feed, or a suppressed count."""

    day: date
    posts: int | None
    sick: int | None


class AreaDay(NamedTuple):
    day: date
    area: int
    posts: int
    sick: int | None  # None where fewer than five people, perhaps none, reported sick
    alarm: list[str]  # the methods that raised one


class AreaHour(NamedTuple):
    """As `AreaDay`, rounded to the nearest five."""

    hour: int
    area: int
    posts: int
    sick: int | None


class SeriesPoint(NamedTuple):
    """None is a suppressed count, or a gap in the feed."""

    day: date
    observed: int | None
    expected: float | None


def read_daily_totals(
    store: Store, syndrome: str | None = None, store_type: type[AreaStore] = AreaStore
) -> list[DayTotal]:
    """Return a total for every local day from the first counted to the last, which may be open.

    With a `syndrome`, `sick` counts only that one, and is rounded to fives.
    """
    area_store = store_type(store)
    counted = area_store.read_days("days")
    totals = dict(zip(counted, area_store.read_totals(counted), strict=True))
    if syndrome:
        sick_counts = area_store.read_syndrome_totals(counted, Syndrome[syndrome.upper()])
        for day, sick in zip(counted, sick_counts, strict=True):
            totals[day] = totals[day][0], sick or None
    days = range(counted[0], counted[-1] + 1) if counted else ()
    return [DayTotal(to_date(day), *totals.get(day, (None, None))) for day in days]


class AreaHistory:
    """Counts, alarms and clusters. Ranges of days include both ends.

    Raises `UserError` if the counts were made with other areas or in another time zone.
    """

    def __init__(self, settings: Settings, store: Store) -> None:
        self.layout = load_layout(settings)
        self._area_store, self._cluster_store = AreaStore(store), ClusterStore(store)
        self._fingerprint = compute_fingerprint(settings, self.layout)

    def read_days(self, index: Index = "days") -> list[date]:
        """Return the days that have counts or, for `index` "hourly", counts by the hour."""
        return [to_date(day) for day in self._area_store.read_days(index)]

    def read_counts(
        self, first: date = date.min, last: date = date.max, syndrome: str | None = None
    ) -> Iterator[AreaDay]:
        """With a `syndrome`, `sick` counts only that one, and is rounded to fives."""
        return self._iterate_counts(self._read_day_range(first, last), syndrome)

    def read_hours(self, day: date) -> list[AreaHour]:
        return [
            AreaHour(hour, area, posts, sick if shown else None)
            for counts in self._area_store.read_hours(self._read_day_range(day, day))
            for area, posts, sick, shown, hour in counts.tolist()
        ]

    def read_alarms(
        self, first: date = date.min, last: date = date.max, max_count: int = sys.maxsize
    ) -> list[OutbreakEvent]:
        """Return the last `max_count` alarms by day and excess, with the areas' current counts."""
        days = self._read_day_range(first, last)
        by_day = zip(days, self._area_store.read_alarms(days), strict=True)
        entries = [(day, alarm) for day, alarms in by_day for alarm in alarms]
        entries.sort(key=lambda entry: (entry[0], entry[1].sick - entry[1].expected))
        return [
            build_outbreak_event(self.layout, day, alarm) for day, alarm in entries[-max_count:]
        ]

    def read_clusters(
        self,
        first: date = date.min,
        last: date = date.max,
        syndrome: str | None = None,
        max_count: int = sys.maxsize,
    ) -> list[ClusterEvent]:
        """Return the last `max_count` events of `syndrome`, by day and then most likely first."""
        entries = [
            (day, tracked)
            for day, tracked in self._read_tracked_clusters(first, last)
            if syndrome in (None, tracked.cluster.syndrome)
        ]
        return [build_cluster_event(self.layout, *entry) for entry in entries[-max_count:]]

    def read_cluster_series(self, cluster_id: str, last: date) -> list[SeriesPoint] | None:
        """Return the daily cases of a cluster as of `last`, or None if it did not exist by then."""
        for day, tracked in reversed(self._read_tracked_clusters(date.min, last)):
            if tracked.cluster_id == cluster_id:
                return _build_series(
                    day, tracked.cluster.daily_observed, tracked.cluster.daily_expected
                )
        return None

    def read_area_series(self, name: str, last: date) -> list[SeriesPoint] | None:
        """Return the sick posts and EARS baseline up to `last` of the area `name`, if it exists."""
        area, last_day = self.layout.find_area(name), to_day_number(last)
        if area == NO_AREA:
            return None
        if not self._read_day_range(date.min, last):
            return []
        days = range(last_day - SERIES_DAYS - HISTORY_DAYS + 1, last_day + 1)
        observed, expected = compute_series(area, self._area_store.read_areas(days))
        for index, alarms in enumerate(self._area_store.read_alarms(days[HISTORY_DAYS:])):
            expected[index] = next((a.expected for a in alarms if a.area == area), expected[index])
        return _build_series(last_day, observed, expected)

    def _read_tracked_clusters(self, first: date, last: date) -> list[tuple[int, TrackedCluster]]:
        days = self._read_day_range(first, last)
        by_day = zip(days, self._cluster_store.read_clusters(days), strict=True)
        return [(day, each) for day, clusters in by_day for each in clusters if each.is_significant]

    def _iterate_counts(self, days: list[int], syndrome: str | None) -> Iterator[AreaDay]:
        for batch in batched(days, _DAYS_PER_READ, strict=False):
            records = zip(
                batch,
                self._area_store.read_syndrome_areas(batch, Syndrome[syndrome.upper()])
                if syndrome
                else self._area_store.read_areas(batch),
                self._area_store.read_alarms(batch),
                strict=True,
            )
            for day, counts, alarms in records:
                day_date, methods = to_date(day), {alarm.area: alarm.methods for alarm in alarms}
                for area, posts, sick, shown, _ in counts.tolist():
                    yield AreaDay(
                        day_date, area, posts, sick if shown else None, methods.get(area, [])
                    )

    def _read_day_range(self, first: date, last: date) -> list[int]:
        days = self._area_store.read_days("days", to_day_number(first), to_day_number(last))
        if stored := self._area_store.read_layouts(days[:1] + days[-1:]) - {self._fingerprint}:
            raise UserError(
                f"the stored counts are for {stored.pop()}, not {self._fingerprint}; set "
                "BROADSTREET_AREAS, BROADSTREET_AREA_M and BROADSTREET_TIMEZONE as the worker does"
            )
        return days


def _build_series(
    last_day: int, observed: Sequence[int | None], expected: Sequence[float | None]
) -> list[SeriesPoint]:
    days = range(last_day - len(observed) + 1, last_day + 1)
    return list(map(SeriesPoint, map(to_date, days), observed, expected, strict=True))
