"""The record of the last rebuild from Kafka: what it lacked, and which shards it has finished."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from broadstreet.core.timestamps import format_time
from broadstreet.schema.partitions import InputPartition
from broadstreet.store.checkpoint import SHARD_COUNT, get_control_key
from broadstreet.store.connection import RedisValue, ScriptCall, Store

_MISSING_FOLLOWS, _DETECTED_AT = "missing:", "detected_at"


class RebuildRecord:
    def __init__(self, store: Store) -> None:
        self._store, self._key = store, get_control_key(store, "rebuild")

    def record_missing_follows(self, record_counts: Mapping[InputPartition, int]) -> None:
        """Store how many records of each follows partition expired before they were read."""
        counts = {
            f"{_MISSING_FOLLOWS}{partition}": count for partition, count in record_counts.items()
        }
        self._set_fields({**counts, _DETECTED_AT: format_time(int(time.time()))})

    def read_missing_follows(self) -> dict[str, Any] | None:
        """Return `records` and `detected_at`, or None if no follows are known to be missing."""
        fields = self._read_fields()
        count = sum(int(fields[name]) for name in fields if name.startswith(_MISSING_FOLLOWS))
        return {"records": count, "detected_at": fields[_DETECTED_AT]} if count else None

    def clear_missing_follows(self) -> None:
        names = [name for name in self._read_fields() if name.startswith(_MISSING_FOLLOWS)]
        self._delete_fields([*names, _DETECTED_AT])

    def mark_unreconciled(self) -> None:
        """Record that each shard's published episodes must be compared with its rebuilt states."""
        self._set_fields({f"shard:{shard}": "" for shard in range(SHARD_COUNT)})

    def mark_reconciled(self, shards: Sequence[int]) -> None:
        self._delete_fields([f"shard:{shard}" for shard in shards])

    def filter_unreconciled(self, shards: Sequence[int]) -> list[int]:
        fields = self._read_fields()
        return [shard for shard in shards if f"shard:{shard}" in fields]

    def _read_fields(self) -> dict[str, str]:
        fields = self._store.client.hgetall(self._key)
        return {name.decode(): value.decode() for name, value in fields.items()}

    def _set_fields(self, fields: Mapping[str, RedisValue]) -> None:
        args = [item for pair in fields.items() for item in pair]
        self._store.run_scripts(ScriptCall("hash_set_persistent", [self._key], args))

    def _delete_fields(self, names: Sequence[str]) -> None:
        self._store.run_scripts(ScriptCall("entries_drop", [self._key], ["HDEL", *names]))
