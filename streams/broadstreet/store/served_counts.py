"""What the API has served, which all workers share. See `broadstreet_models.areas.served`.

A day that is served while it is open gets a copy of its published fields in `areas:{<day>}:counts`,
with the prefix `served_`. `revision` identifies the counts that the copy was last compared with.
When the day closes, the copy is advanced once more, and the checksums of its rows are deleted.
"""

from collections.abc import Callable, Sequence
from itertools import chain

import msgspec
import numpy as np

from broadstreet.store.area_counts import SERVED_PREFIX, AreaStore, encode_snapshot
from broadstreet.store.connection import RedisValue, ScriptCall
from broadstreet_models.areas.alarms import Alarm, find_alarms
from broadstreet_models.areas.counts import COUNT, HOURLY_COUNT
from broadstreet_models.areas.ears import HISTORY_DAYS
from broadstreet_models.areas.served import GROUP, DaySnapshot, advance_snapshot
from broadstreet_models.clusters.records import Cluster
from broadstreet_models.syndromes import Syndrome

type ClustersById = dict[str, Cluster]

_REVISION, _SERVED_REVISION = "revision", f"{SERVED_PREFIX}revision"
_SERVED_CLUSTERS = f"{SERVED_PREFIX}clusters"


class ServedAreaStore(AreaStore):
    """Reads the served counts in place of the current ones."""

    def read_alarms(self, days: Sequence[int]) -> list[list[Alarm]]:
        """Return each day's alarms, with the figures that its served counts give."""
        alarms = dict(zip(days, super().read_alarms(days), strict=True))
        for day, (revision,) in zip(days, super()._read_fields(days, _REVISION), strict=True):
            if revision and (raised := alarms[day]):
                *history, counts = self.read_areas(range(day - HISTORY_DAYS, day + 1))
                day_ended = bool(self.read_days("days", first=day + 1))
                updated = find_alarms(counts, history, day_ended, raised)[: len(raised)]
                alarms[day] = [alarm for alarm in updated if alarm.sick]
        return list(alarms.values())

    def finalize_days(self, days: Sequence[int]) -> None:
        """Advance those of `days` that have been served, for the last time."""
        if days:
            revisions = super()._read_fields(days, _SERVED_REVISION)
            served = [day for day, (old,) in zip(days, revisions, strict=True) if old]
            self._advance_days(served)
            for day, alarms in zip(served, self.read_alarms(served), strict=True):
                call = self._build_set_call(day, served_alarms=msgspec.json.encode(alarms))
                self._store.run_scripts(call)
            fields = ["basis", "groups", _REVISION, f"{SERVED_PREFIX}groups", _SERVED_REVISION]
            keys = [self._keys.format_key("counts", day) for day in days]
            self._store.run_per_key("entries_drop", keys, args=["HDEL", *fields])

    def update_clusters(
        self, day: int, update: Callable[[ClustersById], ClustersById]
    ) -> ClustersById:
        """Atomically replace the served clusters of `day` with `update` of them."""
        while True:
            [stored] = self._keys.read_field("counts", [day], _SERVED_CLUSTERS)
            clusters = update(msgspec.json.decode(stored or b"{}", type=dict[str, Cluster]))
            fields: dict[str, RedisValue] = {_SERVED_CLUSTERS: msgspec.json.encode(clusters)}
            if fields[_SERVED_CLUSTERS] == stored or self._set_fields(
                day, _SERVED_CLUSTERS, stored, fields
            ):
                return clusters

    def _read_fields(self, days: Sequence[int], *fields: str) -> list[list[bytes | None]]:
        # The revisions are read with the values, so no value of an open day is served unrecorded.
        names = _REVISION, _SERVED_REVISION, *fields, *(SERVED_PREFIX + name for name in fields)
        rows = dict(zip(days, super()._read_fields(days, *names), strict=True))
        if outdated := [day for day, (new, old, *_) in rows.items() if new not in (None, old)]:
            self._advance_days(outdated)
            rows |= zip(outdated, super()._read_fields(outdated, *names), strict=True)
        return [
            [
                current if served is None else served
                for current, served in zip(row[2:], row[2 + len(fields) :], strict=False)
            ]
            for row in rows.values()
        ]

    def _advance_days(self, days: Sequence[int]) -> None:
        """Advance the served snapshot of each of `days` to its current counts."""
        names = _REVISION, *DaySnapshot._fields
        for day in days:
            while True:
                [values] = super()._read_fields([day], *names, *(SERVED_PREFIX + n for n in names))
                (revision, *current), (old, *served) = values[: len(names)], values[len(names) :]
                if revision is None or revision == old:
                    break
                snapshot = _decode_snapshot(current)
                if old:
                    snapshot = advance_snapshot(_decode_snapshot(served), snapshot)
                fields = encode_snapshot(snapshot) | {_REVISION: revision}
                copy = {SERVED_PREFIX + name: value for name, value in fields.items()}
                if self._set_fields(day, _SERVED_REVISION, old, copy):
                    break

    def _set_fields(
        self, day: int, guard: str, guard_value: bytes | None, fields: dict[str, RedisValue]
    ) -> bool:
        """Set `fields` unless the field `guard` has changed from `guard_value`."""
        args = [guard, guard_value or b"", *chain.from_iterable(fields.items())]
        call = ScriptCall("hash_compare_and_set", [self._keys.format_key("counts", day)], args)
        return bool(self._store.run_scripts(call)[0])


def _decode_snapshot(values: Sequence[bytes | None]) -> DaySnapshot:
    totals, areas, hours, syndrome_totals, syndrome_areas, groups = (v or b"" for v in values)
    return DaySnapshot(
        tuple(msgspec.json.decode(totals)),
        np.frombuffer(areas, COUNT),
        np.frombuffer(hours, HOURLY_COUNT),
        msgspec.json.decode(syndrome_totals),
        np.frombuffer(syndrome_areas, "<i4").reshape(-1, len(Syndrome)).astype(np.int64),
        np.frombuffer(groups, GROUP),
    )
