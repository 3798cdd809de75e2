"""Area counts in Redis. `<day>` is the number of local days since 1970.

areas:{<day>:<n>}:rows  list        chunks of STORED_ROW, with duplicates, while the day is open
areas:{<day>}:open      hash        exists while a day that has counts accepts more rows
areas:{<day>}:counts    hash        totals, areas, hours, alarms, and the input that they reflect
areas:open              sorted set  days with rows
areas:days              sorted set  days with counts
areas:hourly            sorted set  days whose counts include hours
areas:sums              hash        the sums of the days' totals
areas:withdrawn         stream      digests of deleted posts
areas:revised           stream      digests of revised posts, each followed by its revision
areas:erased            stream      an empty entry for each rewrite of stored author hashes

A day's rows are partitioned by author bucket, and so spread over a cluster's nodes. Partition 0 has
the rows of format 1. In the last, `fact` is the author hash (in aggregate-only mode, the group) and
syndrome of a sick post.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from itertools import batched
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from broadstreet.store.area_keys import AreaKeys
from broadstreet.store.connection import RedisValue, ScriptCall, Store
from broadstreet_models.areas.alarms import Alarm
from broadstreet_models.areas.counts import COUNT, HOURLY_COUNT, Totals, suppress_totals
from broadstreet_models.areas.row_encoding import (
    BUCKET_COUNT,
    SYNDROME_BITS,
    Digests,
    get_syndromes,
)
from broadstreet_models.areas.served import DaySnapshot
from broadstreet_models.arrays import Ints, Records
from broadstreet_models.syndromes import Syndrome

STORED_ROW = np.dtype([("post", "<u8"), ("fact", "<i8")])
BUCKETS_PER_PARTITION = 4
LEGACY_PARTITION = 0
SICK_AUTHOR_PARTITION = BUCKET_COUNT // BUCKETS_PER_PARTITION + 1
CHUNKS_PER_READ = 512
SERVED_PREFIX = "served_"  # of the fields of `broadstreet.store.served_counts`

type Index = Literal["open", "days", "hourly"]
type Log = Literal["withdrawn", "revised", "erased"]

_FORMAT = 2
_PARTITIONS = range(SICK_AUTHOR_PARTITION + 1)
_CHUNK_BYTES = 2048 * STORED_ROW.itemsize
_MIGRATION_READ_BYTES = 128 * _CHUNK_BYTES
_WITHDRAWALS_PER_READ = 5000


class Partition(NamedTuple):
    day: int
    number: int


class DayStatus(NamedTuple):
    is_closed: bool
    chunk_counts: list[int]  # for each partition
    rows_version: bytes  # changes with the rows, even if Redis loses a write
    input_version: bytes  # identifies the input of the last completed roll-up
    alarms: list[Alarm]  # those that have been published


class AreaStore:
    def __init__(self, store: Store) -> None:
        self._store, self._keys = store, AreaKeys(store)
        self._key_prefix = self._keys.format_key("")

    def build_add_calls(self, rows: Mapping[Partition, bytes]) -> list[ScriptCall]:
        """Return the calls that append `rows`, and add their days to the `open` index."""
        keys, chunks, ttl_s = [], [], self._keys.rows_ttl_s
        for partition, data in rows.items():
            for start in range(0, len(data), _CHUNK_BYTES):
                keys.append(self._get_row_key(partition))
                chunks.append(data[start : start + _CHUNK_BYTES])
        calls = self._store.build_per_key_calls("areas_add", keys, chunks, args=[ttl_s])
        days = {partition.day for partition in rows}
        return [*calls, self._keys.build_index_call("open", ttl_s, *days)]

    def build_withdraw_call(self, posts: Digests, log: Log = "withdrawn") -> ScriptCall:
        """Return the call that appends `posts` to the stream `log`."""
        args: list[RedisValue] = [posts.astype("<u8").tobytes(), self._keys.rows_ttl_s]
        return ScriptCall("areas_withdraw", [self._keys.format_key(log)], args)

    def build_replace_author_calls(self, replace: Callable[[Ints], Ints]) -> list[ScriptCall]:
        """Return the calls that apply `replace` to the sick authors' hashes of the open days."""
        calls = []
        for day in self.read_days("open"):
            key = self._get_row_key(Partition(day, SICK_AUTHOR_PARTITION))
            for index, chunk in enumerate(self._store.client.lrange(key, 0, -1)):
                rows = np.frombuffer(chunk, STORED_ROW).copy()
                hashes = replace(rows["fact"] >> SYNDROME_BITS)
                rows["fact"] = (hashes << SYNDROME_BITS) | get_syndromes(rows["fact"])
                if (new_chunk := rows.tobytes()) != chunk:
                    args: list[RedisValue] = ["LINDEX", "LSET", index, chunk, new_chunk]
                    calls.append(ScriptCall("areas_replace", [key], args))
        return calls

    def read_withdrawn(self, after_id: str, log: Log = "withdrawn") -> tuple[Digests, str]:
        """Return the posts in `log` after the entry `after_id`, and the last entry's id."""
        chunks: list[bytes] = []
        key, client = self._keys.format_key(log), self._store.client
        while entries := client.xrange(key, f"({after_id}", count=_WITHDRAWALS_PER_READ):
            chunks += (fields[b"posts"] for _, fields in entries)
            after_id = entries[-1][0].decode()
        return np.frombuffer(b"".join(chunks), "<u8"), after_id

    def read_days(self, index: Index, first: float = -np.inf, last: float = np.inf) -> list[int]:
        """Return the days in `index` from `first` to `last` inclusive, in order."""
        return self._keys.read_days(index, first, last)

    def read_statuses(self, days: Sequence[int]) -> dict[int, DayStatus]:
        pipeline = self._store.create_pipeline()
        for day in days:
            pipeline.hmget(self._keys.format_key("counts", day), "layout", "basis", "alarms")
            pipeline.exists(self._keys.format_key("open", day))
        lists = self._store.run_per_key("areas_measure", self._get_row_keys(days))
        statuses = {}
        for day, ((layout, version, alarms), is_open), partitions in zip(
            days,
            batched(pipeline.execute(), 2, strict=True),
            batched(lists, len(_PARTITIONS), strict=True),
            strict=True,
        ):
            statuses[day] = DayStatus(
                is_closed=bool(layout and not is_open),
                chunk_counts=[length for length, _ in partitions],
                rows_version=msgspec.msgpack.encode(partitions),
                input_version=version,
                alarms=_decode_alarms(alarms),
            )
        return statuses

    def read_rows(self, day: int, chunk_counts: Mapping[int, int]) -> Records:
        """Return the STORED_ROW rows of the first `chunk_counts[n]` chunks of each partition n."""
        chunks: list[bytes] = []
        for start in range(0, max(chunk_counts.values(), default=0), CHUNKS_PER_READ):
            pipeline = self._store.create_pipeline()
            for number, count in chunk_counts.items():
                if start < count:
                    last = min(start + CHUNKS_PER_READ, count) - 1
                    pipeline.lrange(self._get_row_key(Partition(day, number)), start, last)
            chunks += map(b"".join, pipeline.execute())
        return np.frombuffer(b"".join(chunks), STORED_ROW)

    def write_counts(self, counts: Mapping[int, DaySnapshot], layout: str, hours_from: int) -> None:
        """Store each day's `counts`, and mark it open. Days before `hours_from` get no hours."""
        hourly = [day for day, each in counts.items() if day >= hours_from and len(each.hours)]
        indexes: dict[Index, list[int]] = {"days": [*counts], "hourly": hourly}
        calls = [
            self._keys.build_index_call(index, self._keys.counts_ttl_s, *days)
            for index, days in indexes.items()
            if days
        ]
        for day, each in counts.items():
            fields = encode_snapshot(
                each if day >= hours_from else each._replace(hours=each.hours[:0])
            )
            revision = hashlib.sha256(each.groups.tobytes()).hexdigest()
            calls += (
                self._build_open_call(day),
                self._build_set_call(
                    day, format=_FORMAT, layout=layout, revision=revision, **fields
                ),
            )
        self._store.run_scripts(*calls)

    def write_statuses(self, statuses: Mapping[int, DayStatus]) -> None:
        """Store the `input_version` and `alarms` of each of `statuses`."""
        calls = (
            self._build_set_call(
                day, alarms=msgspec.json.encode(status.alarms), basis=status.input_version
            )
            for day, status in statuses.items()
        )
        self._store.run_scripts(*calls)

    def compute_sums(self) -> dict[str, int]:
        """Return the sums of every day's totals, as `posts` and `sick`."""
        totals = self.read_totals(self.read_days("days"))
        posts, sick = (sum(day[column] or 0 for day in totals) for column in (0, 1))
        return {"posts": posts, "sick": sick}

    def write_sums(self) -> None:
        """Store the result of `compute_sums`, for `read_sums`."""
        sums, ttl_s = self.compute_sums(), self._keys.counts_ttl_s
        args: list[RedisValue] = [ttl_s, "posts", sums["posts"], "sick", sums["sick"]]
        self._store.run_scripts(ScriptCall("hash_set", [self._keys.format_key("sums")], args))

    def renew_rows(self, days: Sequence[int]) -> None:
        """Renew the time to live of all partitions of `days`, so that they expire together."""
        ttl_s = self._keys.rows_ttl_s
        self._store.run_per_key("keys_expire", self._get_row_keys(days), args=[ttl_s])

    def close_days(self, days: Sequence[int]) -> None:
        """Mark `days` closed, and delete their rows."""
        self._store.run_per_key("keys_unlink", [self._keys.format_key("open", day) for day in days])
        self._store.run_per_key("keys_unlink", self._get_row_keys(days))
        self._keys.remove_days("open", days)

    def expire_counts(self, before: int) -> None:
        """Delete the counts of the days before `before`."""
        self._keys.delete_days("counts", "days", self.read_days("days", last=before - 1))

    def expire_hours(self, before: int) -> None:
        """Delete the hourly counts of the days before `before`."""
        days = self.read_days("hourly", last=before - 1)
        keys = [self._keys.format_key("counts", day) for day in days]
        self._store.run_per_key(
            "entries_drop", keys, args=["HDEL", "hours", f"{SERVED_PREFIX}hours"]
        )
        self._keys.remove_days("hourly", days)

    def migrate(self) -> None:
        """Convert format 1, which kept a day's rows in one string. Safe to interrupt and repeat."""
        for day in self.read_days("open"):
            key, offset = self._keys.format_key("rows", day), 0
            while data := self._store.client.getrange(
                key, offset, offset + _MIGRATION_READ_BYTES - 1
            ):
                calls = self.build_add_calls({Partition(day, LEGACY_PARTITION): data})
                self._store.run_scripts(*calls)
                offset += len(data)
            if offset:
                self._store.run_scripts(
                    self._build_open_call(day), ScriptCall("keys_unlink", [key])
                )
        days = self.read_days("days")
        for day, stored_format in zip(days, self._read_field(days, "format"), strict=True):
            if stored_format is None and self.read_layouts([day]):
                totals = suppress_totals(self.read_totals([day])[0], self.read_areas([day])[0])
                encoded = msgspec.json.encode(totals)
                self._store.run_scripts(self._build_set_call(day, format=_FORMAT, totals=encoded))

    def read_sums(self) -> dict[str, int]:
        """Return the sums of the days' totals, as `posts` and `sick`."""
        sums = self._store.client.hgetall(self._keys.format_key("sums"))
        return {name.decode(): int(value) for name, value in sums.items()}

    def read_layouts(self, days: Sequence[int]) -> set[str]:
        return {value.decode() for value in self._read_field(days, "layout") if value}

    def read_totals(self, days: Sequence[int]) -> list[Totals]:
        values = self._read_field(days, "totals")
        return [tuple(msgspec.json.decode(value)) if value else (None, None) for value in values]

    def read_areas(self, days: Sequence[int]) -> list[Records]:
        return [np.frombuffer(value or b"", COUNT) for value in self._read_field(days, "areas")]

    def read_syndrome_totals(self, days: Sequence[int], syndrome: Syndrome) -> list[int]:
        """Return each day's rounded sick posts of `syndrome`. 0 is suppressed or unknown."""
        values = self._read_field(days, "syndrome_totals")
        return [msgspec.json.decode(value)[syndrome] if value else 0 for value in values]

    def read_syndrome_areas(self, days: Sequence[int], syndrome: Syndrome) -> list[Records]:
        """As `read_areas`, with the rounded sick posts of `syndrome`. Format 1 stored none."""
        result = []
        for areas, syndromes in self._read_fields(days, "areas", "syndrome_areas"):
            result.append(counts := np.frombuffer(areas or b"", COUNT).copy())
            by_syndrome = np.frombuffer(syndromes or b"", "<i4")
            counts["sick"] = by_syndrome[syndrome :: len(Syndrome)] if syndromes else 0
            counts["sick_shown"] = counts["sick"] > 0
        return result

    def read_hours(self, days: Sequence[int]) -> list[Records]:
        values = self._read_field(days, "hours")
        return [np.frombuffer(value or b"", HOURLY_COUNT) for value in values]

    def read_alarms(self, days: Sequence[int]) -> list[list[Alarm]]:
        """Return each day's alarms, less those whose sick count has become suppressed."""
        stored = map(_decode_alarms, self._read_field(days, "alarms"))
        return [[alarm for alarm in alarms if alarm.sick] for alarms in stored]

    def _read_field(self, days: Sequence[int], field: str) -> list[bytes | None]:
        return [value for (value,) in self._read_fields(days, field)]

    def _read_fields(self, days: Sequence[int], *fields: str) -> list[list[bytes | None]]:
        pipeline = self._store.create_pipeline()
        for day in days:
            pipeline.hmget(self._keys.format_key("counts", day), *fields)
        return list(pipeline.execute())

    def _build_open_call(self, day: int) -> ScriptCall:
        return self._keys.build_set_call("open", day, self._keys.rows_ttl_s, open=1)

    def _build_set_call(self, day: int, **fields: RedisValue) -> ScriptCall:
        return self._keys.build_set_call("counts", day, self._keys.counts_ttl_s, **fields)

    def _get_row_keys(self, days: Sequence[int]) -> list[str]:
        return [self._get_row_key(Partition(day, number)) for day in days for number in _PARTITIONS]

    def _get_row_key(self, partition: Partition) -> str:
        return f"{self._key_prefix}{{{partition.day}:{partition.number}}}:rows"


def encode_snapshot(snapshot: DaySnapshot) -> dict[str, RedisValue]:
    """Return the fields of a day's `counts` hash that hold `snapshot`."""
    return {
        "totals": msgspec.json.encode(snapshot.totals),
        "areas": snapshot.areas.tobytes(),
        "hours": snapshot.hours.tobytes(),
        "syndrome_totals": msgspec.json.encode(snapshot.syndrome_totals),
        "syndrome_areas": snapshot.syndrome_areas.astype("<i4").tobytes(),
        "groups": snapshot.groups.tobytes(),
    }


def _decode_alarms(value: bytes | None) -> list[Alarm]:
    return msgspec.json.decode(value, type=list[Alarm]) if value else []
