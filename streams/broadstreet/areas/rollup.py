"""The roll-up of the open days' rows into counts, alarms and cases. Its state is in Redis."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Mapping
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from broadstreet.areas.config import compute_fingerprint
from broadstreet.areas.events import build_outbreak_event
from broadstreet.areas.rows import WithdrawnPosts, read_day_parts
from broadstreet.settings import Settings
from broadstreet.store.area_counts import AreaStore, DayStatus
from broadstreet.store.clusters import ClusterStore
from broadstreet.store.connection import Store
from broadstreet.store.served_counts import ServedAreaStore
from broadstreet_models.areas.alarms import Alarm, find_alarms
from broadstreet_models.areas.calendar import to_local_day
from broadstreet_models.areas.counts import DayCounts, count_day
from broadstreet_models.areas.ears import HISTORY_DAYS
from broadstreet_models.areas.served import build_snapshot
from broadstreet_models.areas.sums import sum_day
from broadstreet_models.areas.zones import Layout
from broadstreet_models.arrays import Records, iter_groups
from broadstreet_models.clusters.cases import MAX_CLUSTER_DAYS, count_anonymous_cases, count_cases
from broadstreet_models.rules import DAY_S, HOUR_S

Publish = Callable[[list[tuple[bytes, bytes]]], object]

HOURLY_DAYS = 7

_CHUNKS_PER_BATCH = 2048


class RollUp:
    def __init__(self, settings: Settings, store: Store, layout: Layout) -> None:
        self._area_store = area_store = AreaStore(store)
        self._cluster_store, self._served_store = ClusterStore(store), ServedAreaStore(store)
        self._layout = layout
        self._is_aggregate_only = settings.aggregate_only
        self._fingerprint = compute_fingerprint(settings, layout)
        self._zone = ZoneInfo(settings.timezone)
        self._late_s = round(settings.late_hours * HOUR_S)
        self._history_days = math.ceil(settings.history_days)
        self._withdrawn = WithdrawnPosts(area_store)
        self._last_erasure_id = "0-0"
        self._is_first_run = True

    def run(self, now: int, publish: Publish) -> None:
        """Count the open days up to that of `now`, and pass their new alarms to `publish`."""
        area_store = self._area_store
        if self._is_first_run:
            area_store.migrate()
        today, oldest_open = (
            to_local_day(now, self._zone),
            to_local_day(now - self._late_s, self._zone),
        )
        statuses = area_store.read_statuses(area_store.read_days("open", last=today))
        area_store.close_days([day for day, status in statuses.items() if status.is_closed])
        statuses = {day: status for day, status in statuses.items() if not status.is_closed}
        _, self._last_erasure_id = area_store.read_withdrawn(self._last_erasure_id, "erased")
        if time.monotonic() - self._withdrawn.created_at_s > DAY_S:
            self._withdrawn = WithdrawnPosts(area_store)  # drops the digests that have expired
        self._withdrawn.refresh()
        inputs = hashlib.sha256(f"{self._withdrawn.last_id} {self._last_erasure_id}".encode())
        changed = self._is_first_run
        for days in _group_days(statuses):
            outdated = {}
            for day in days:
                status = statuses[day]
                inputs.update(status.rows_version)  # earlier days are in this day's baseline
                version = f"{inputs.hexdigest()} {day < today}".encode()
                if any(status.chunk_counts) and status.input_version != version:
                    outdated[day] = status._replace(input_version=version)
            self._count_days(outdated, today, publish)
            self._close_days({day: statuses[day] for day in days if day < oldest_open})
            area_store.renew_rows([day for day in outdated if day >= oldest_open])
            changed |= bool(outdated)
        if changed:
            area_store.expire_hours(before=today - HOURLY_DAYS + 1)
            area_store.expire_counts(before=min(today - self._history_days, oldest_open))
            self._cluster_store.expire_days("sick-authors", oldest_open - MAX_CLUSTER_DAYS + 1)
            area_store.write_sums()
        self._is_first_run = False

    def _count_days(self, statuses: dict[int, DayStatus], today: int, publish: Publish) -> None:
        """Store the days' counts, then publish their new alarms, then store `statuses`."""
        if not statuses:
            return
        counts, snapshots = {}, {}
        for day, status in statuses.items():
            withdrawn = self._withdrawn.posts
            parts = read_day_parts(self._area_store, day, status.chunk_counts, withdrawn)
            counts[day] = count_day(sum_day(parts))
            snapshots[day] = build_snapshot(counts[day])
        self._area_store.write_counts(snapshots, self._fingerprint, today - HOURLY_DAYS + 1)
        self._write_cases(counts)
        for day, status in statuses.items():
            alarms = self._find_alarms(day, counts[day].areas, day < today, status.alarms)
            new_alarms = alarms[len(status.alarms) :]
            if events := [build_outbreak_event(self._layout, day, alarm) for alarm in new_alarms]:
                publish([(event["area"].encode(), msgspec.json.encode(event)) for event in events])
            statuses[day] = status._replace(alarms=alarms)
        self._area_store.write_statuses(statuses)

    def _write_cases(self, counts: Mapping[int, DayCounts]) -> None:
        """Store the cluster scan's input for `counts`, which are in order of day."""
        if self._is_aggregate_only:
            anonymous = {day: count_anonymous_cases(each) for day, each in counts.items()}
            self._cluster_store.write_cases(anonymous, "sketches")
            return
        lookbacks = {day: range(day - MAX_CLUSTER_DAYS + 1, day) for day in counts}
        stored_days = list(set().union(*lookbacks.values()) - counts.keys())
        authors = dict(
            zip(stored_days, self._cluster_store.read_sick_authors(stored_days), strict=True)
        )
        cases = {}
        for day, lookback in lookbacks.items():
            cases[day] = count_cases(counts[day], np.concatenate([authors[d] for d in lookback]))
            authors[day] = cases[day][1]
        self._cluster_store.write_cases(cases, "sick-authors")

    def _find_alarms(
        self, day: int, counts: Records, day_ended: bool, raised: list[Alarm]
    ) -> list[Alarm]:
        if not (raised or counts["sick_shown"].any()):
            return []
        history = self._area_store.read_areas(range(day - HISTORY_DAYS, day))
        return find_alarms(counts, history, day_ended, raised)

    def _close_days(self, counted: Mapping[int, DayStatus]) -> None:
        """Close the days of `counted` that have received no rows since."""
        current = self._area_store.read_statuses(list(counted))
        days = [day for day in counted if current[day].rows_version == counted[day].rows_version]
        self._served_store.finalize_days(days)
        self._area_store.close_days(days)


def _group_days(statuses: Mapping[int, DayStatus]) -> Iterator[list[int]]:
    """Group small days so that they share round trips. A sparse archive opens hundreds at once."""
    days = list(statuses)
    chunk_counts = np.array([sum(status.chunk_counts) for status in statuses.values()], np.int64)
    for _, indices in iter_groups(np.cumsum(chunk_counts) // _CHUNKS_PER_BATCH):
        yield [days[index] for index in indices]
