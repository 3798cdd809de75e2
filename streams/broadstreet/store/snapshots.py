"""`snapshots:{<shard>}` buffers a shard's daily snapshots until every shard has reached the day.

The hash has a field for each day, and `through`: the last day whose midnight the shard has passed.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np
from numpy.dtypes import StringDType

from broadstreet.store.checkpoint import SHARD_COUNT
from broadstreet.store.connection import RedisValue, ScriptCall, Store
from broadstreet.store.shards import format_shard_key
from broadstreet_models.arrays import Ints, iter_groups
from broadstreet_models.forecast.contacts import CONTACT
from broadstreet_models.forecast.snapshot import USER_DAY, Snapshot, merge_snapshots

_THROUGH = b"through"

_decode_columns = msgspec.msgpack.Decoder(tuple[list[str], bytes, bytes]).decode


class SnapshotBuffer:
    """Every method blocks and is idempotent."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._keys = [format_shard_key(store, "snapshots", shard) for shard in range(SHARD_COUNT)]

    def write_snapshots(
        self, snapshots: Mapping[int, Snapshot], shards: Sequence[int], last_day: int
    ) -> None:
        """Store `snapshots` by day, and record that their `shards` have reached `last_day`."""
        fields: dict[int, list[RedisValue]] = {shard: [_THROUGH, last_day] for shard in shards}
        for day, snapshot in snapshots.items():
            contact_rows = dict(iter_groups(snapshot.contacts["digest"] % SHARD_COUNT))
            for shard, rows in iter_groups(snapshot.rows["digest"] % SHARD_COUNT):
                part = snapshot.select(rows, contact_rows.get(shard, rows[:0]))
                fields[shard] += day, _encode_part(part)
        self._write_fields(fields)

    def read_last_complete_day(self) -> int:
        """Return the last day that every shard has reached, or -1."""
        pipeline = self._store.create_pipeline()
        for key in self._keys:
            pipeline.hget(key, _THROUGH)
        return min(int(day or -1) for day in pipeline.execute())

    def read_snapshots(self, last_day: int) -> dict[int, Snapshot]:
        """Return the merged snapshot of each buffered day up to `last_day`."""
        parts = defaultdict[int, list[Snapshot]](list)
        for shard in range(SHARD_COUNT):
            for day, part in self._read_parts(shard).items():
                if day <= last_day:
                    parts[day].append(part)
        return {day: merge_snapshots(parts.pop(day)) for day in sorted(parts)}

    def delete_days(self, days: Iterable[int]) -> None:
        if fields := list(days):
            calls = (ScriptCall("entries_drop", [key], ["HDEL", *fields]) for key in self._keys)
            self._store.run_scripts(*calls)

    def erase_users(self, digests: Ints) -> None:
        """Remove the users with `digests` from the buffered snapshots."""
        fields = defaultdict[int, list[RedisValue]](list)
        for shard in np.unique(digests % SHARD_COUNT).tolist():
            for day, part in self._read_parts(shard).items():
                fields[shard] += day, _encode_part(part.exclude_users(digests))
        self._write_fields(fields)

    def _read_parts(self, shard: int) -> dict[int, Snapshot]:
        fields = self._store.client.hgetall(self._keys[shard])
        return {int(day): _decode_part(part) for day, part in fields.items() if day != _THROUGH}

    def _write_fields(self, fields_by_shard: Mapping[int, list[RedisValue]]) -> None:
        ttl_s = self._store.settings.retention_s
        self._store.run_scripts(
            *(
                ScriptCall("hash_set", [self._keys[shard]], [ttl_s, *fields])
                for shard, fields in fields_by_shard.items()
            )
        )


def _encode_part(part: Snapshot) -> bytes:
    return msgspec.msgpack.encode(
        (part.users.tolist(), part.rows.tobytes(), part.contacts.tobytes())
    )


def _decode_part(packed: bytes) -> Snapshot:
    users, rows, contacts = _decode_columns(packed)
    records = np.frombuffer(rows, USER_DAY), np.frombuffer(contacts, CONTACT)
    return Snapshot(np.array(users, StringDType()), *records)
