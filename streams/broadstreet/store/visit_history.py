"""The visits by user, as the cell windows hold them by cell.

history:{<shard>}                   sorted set  the periods that have a hash
history:{<shard>}:<period>          hash        each user's records in that period
history:{<shard>}:<period>:<user>   string      the records that did not fit in the user's field

A period is PERIOD_S of stream time. A field that has an overflow string ends with one extra byte.
Redelivery can store a record twice, and reads return it once.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, compress, pairwise, starmap
from typing import NamedTuple

lazy import numpy as np

from broadstreet.store.checkpoint import SHARD_COUNT
from broadstreet.store.connection import KEYS_PER_CALL, ScriptCall, Store
from broadstreet.store.shards import compute_shard, format_shard_key, group_by_shard
from broadstreet_models.rules import HOUR_S
lazy from broadstreet_models.arrays import Bools, Ints, Records, mark_run_starts, take_items
lazy from broadstreet_models.exposure.facts import Facts

PERIOD_S = 12 * HOUR_S

_RECORD = [("cell", "<i8"), ("post", "<i8"), ("offset_s", "<u2")]
_RECORD_BYTES = 18
_SEGMENTS_PER_SCAN = 32
_FIELDS_PER_COMMAND = 2000


class Segment(NamedTuple):
    """One hash of the history."""

    shard: int
    period: int


class _Fields(NamedTuple):
    """Some fields of one segment."""

    segment: Segment
    users: list[str]
    values: list[bytes]

    def find_overflows(self) -> list[int]:
        """Return the indices of the fields that have an overflow string."""
        return [index for index, value in enumerate(self.values) if len(value) % _RECORD_BYTES]


class VisitHistory:
    """Every method blocks, and is safe to repeat."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._shard_keys = [format_shard_key(store, "history", each) for each in range(SHARD_COUNT)]

    def build_add_calls(self, visits: Facts, user_digests: Ints) -> list[ScriptCall]:
        """Return the calls that append `visits`, whose users have `user_digests`."""
        segment_ids = visits.time // PERIOD_S * SHARD_COUNT + user_digests % SHARD_COUNT
        order = np.argsort(user_digests)
        order = order[np.argsort(segment_ids[order], kind="stable")]
        records, calls = _pack_records(visits), []
        for start in range(0, len(order), KEYS_PER_CALL):
            rows = order[start : start + KEYS_PER_CALL]
            # Segments and users are nested runs of the sorted rows.
            starts_segment = mark_run_starts(segment_ids[rows])
            starts_user = starts_segment | mark_run_starts(user_digests[rows])
            users = take_items(visits.user, rows[starts_user])
            counts = np.diff(np.flatnonzero(starts_user), append=len(rows)).astype("<u2")
            periods, shards = np.divmod(segment_ids[rows[starts_segment]], SHARD_COUNT)
            by_user, by_row = _slice_runs(starts_segment[starts_user]), _slice_runs(starts_segment)
            calls += self._store.build_per_key_calls(
                "history_add",
                list(map(self._format_key, shards.tolist(), periods.tolist(), strict=True)),
                ["\n".join(users[run]) for run in by_user],
                [counts[run].tobytes() for run in by_user],
                [records.take(rows[run]).tobytes() for run in by_row],
                args=[self._store.settings.retention_s, _RECORD_BYTES],
            )
        return calls

    def remove_visits(self, visits: Facts) -> None:
        """Remove every copy of each of `visits`."""
        records = defaultdict[tuple[str, int], list[bytes]](list)
        packed = _pack_records(visits).view(f"V{_RECORD_BYTES}").tolist()
        periods = (visits.time // PERIOD_S).tolist()
        for user, period, record in zip(visits.user, periods, packed, strict=True):
            records[user, period].append(record)
        keys = [self._format_key(compute_shard(user), period) for user, period in records]
        columns = [user for user, _ in records], list(map(b"".join, records.values()))
        self._store.run_per_key("history_remove", keys, *columns, args=[_RECORD_BYTES])

    def list_segments(
        self, shards: Iterable[int], since: int = 0, before: int | None = None
    ) -> list[Segment]:
        """Return the segments of `shards` that reach `since`, and lie wholly before `before`."""
        shards, pipeline = list(shards), self._store.create_pipeline()
        last_period = "+inf" if before is None else before // PERIOD_S - 1
        for shard in shards:
            pipeline.zrangebyscore(self._format_key(shard), since // PERIOD_S, last_period)
        return [
            Segment(shard, int(period))
            for shard, periods in zip(shards, pipeline.execute(), strict=True)
            for period in periods
        ]

    def contains_user(self, user: str) -> bool:
        """Return whether any visit of `user` is stored. This imports no numpy."""
        return any(fields.users for fields in self._read_fields([user], 0))

    def read_user_visits(self, users: Iterable[str], since: int = 0) -> Facts:
        """Return the visits of `users` with `time >= since`."""
        return self._unpack_fields(self._read_fields(users, since), since)

    def scan_visits(self, segments: Sequence[Segment], since: int = 0) -> Iterator[Facts]:
        """Yield the visits in `segments` with `time >= since`, in chunks that may overlap."""
        for chunk in self._scan_fields(segments):
            yield self._unpack_fields(chunk, since)

    def scan_for_deletion(self, segments: Sequence[Segment]) -> tuple[Ints, list[ScriptCall]]:
        """Return the distinct cells in `segments`, and the calls that delete those segments."""
        cells, overflow_keys = [np.empty(0, np.int64)], []
        for chunk in self._scan_fields(segments):
            overflow_keys += self._list_overflow_keys(chunk)
            cells.append(np.unique(self._read_records(chunk)[0]["cell"]))
        keys = [*overflow_keys, *(self._format_key(*segment) for segment in segments)]
        calls = self._store.build_per_key_calls("keys_unlink", keys)
        periods = defaultdict[int, list[int]](list)
        for shard, period in segments:
            periods[shard].append(period)
        for shard, deleted in periods.items():
            calls.append(ScriptCall("entries_drop", [self._format_key(shard)], ["ZREM", *deleted]))
        return np.unique(np.concatenate(cells)), calls

    def _read_fields(self, users: Iterable[str], since: int) -> list[_Fields]:
        users_by_shard = group_by_shard(users)
        requests = [
            (segment, names)
            for segment in self.list_segments(users_by_shard, since)
            for names in batched(users_by_shard[segment.shard], _FIELDS_PER_COMMAND, strict=False)
        ]
        pipeline = self._store.create_pipeline()
        for segment, names in requests:
            pipeline.hmget(self._format_key(*segment), names)
        return [
            _Fields(segment, list(compress(names, values)), list(filter(None, values)))
            for (segment, names), values in zip(requests, pipeline.execute(), strict=True)
        ]

    def _scan_fields(self, segments: Sequence[Segment]) -> Iterator[list[_Fields]]:
        for group in batched(segments, _SEGMENTS_PER_SCAN, strict=False):
            cursors = dict.fromkeys(group, 0)
            while cursors:
                pipeline = self._store.create_pipeline()
                for segment, cursor in cursors.items():
                    pipeline.hscan(self._format_key(*segment), cursor, count=_FIELDS_PER_COMMAND)
                replies = dict(zip(cursors, pipeline.execute(), strict=True))
                yield [
                    _Fields(segment, list(map(bytes.decode, fields)), list(fields.values()))
                    for segment, (_, fields) in replies.items()
                ]
                cursors = {segment: cursor for segment, (cursor, _) in replies.items() if cursor}

    def _read_records(self, chunk: Sequence[_Fields]) -> tuple[Records, Ints]:
        """Return the records of `chunk` and its overflow strings, and each field's record count."""
        values: list[bytes] = []
        for fields in chunk:
            for index in fields.find_overflows():
                key = self._format_key(*fields.segment, fields.users[index])
                overflow = self._store.client.get(key) or b""
                fields.values[index] = fields.values[index][:-1] + overflow
            values += fields.values
        counts = np.fromiter(map(len, values), np.int64, len(values)) // _RECORD_BYTES
        return np.frombuffer(b"".join(values), _RECORD), counts

    def _unpack_fields(self, chunk: Sequence[_Fields], since: int) -> Facts:
        records, counts = self._read_records(chunk)
        users = [user for fields in chunk for user in fields.users]
        periods = np.array([fields.segment.period for fields in chunk], np.int64)
        periods = np.repeat(periods, [len(fields.users) for fields in chunk])
        field_indices = np.repeat(np.arange(len(users)), counts)
        times = periods[field_indices] * PERIOD_S + records["offset_s"]

        columns = records["cell"], records["post"], times, field_indices
        order = np.lexsort(columns)
        is_first = np.any([mark_run_starts(column[order]) for column in columns], axis=0)
        rows = order[is_first & (times[order] >= since)]
        users = take_items(users, field_indices[rows])
        return Facts(users, records["cell"][rows], times[rows], records["post"][rows])

    def _list_overflow_keys(self, chunk: Sequence[_Fields]) -> list[str]:
        return [
            self._format_key(*fields.segment, fields.users[index])
            for fields in chunk
            for index in fields.find_overflows()
        ]

    def _format_key(self, shard: int, *parts: object) -> str:
        return ":".join([self._shard_keys[shard], *map(str, parts)])


def _pack_records(visits: Facts) -> Records:
    records = np.empty(len(visits.user), _RECORD)
    records["cell"], records["post"] = visits.cell, visits.post
    records["offset_s"] = visits.time % PERIOD_S
    return records


def _slice_runs(is_start: Bools) -> list[slice]:
    return list(starmap(slice, pairwise([*np.flatnonzero(is_start).tolist(), len(is_start)])))
