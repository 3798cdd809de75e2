"""`{control}:progress`: each partition's position, each shard's time, and the stream's times."""

from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from broadstreet.schema.partitions import InputPartition
from broadstreet.store.connection import ScriptCall, Store
from broadstreet_models.event_time.watermark import UNSET, PartitionProgress
lazy from broadstreet_models.arrays import Ints

SHARD_COUNT = 32
"""Users are split by digest into this many shards. One worker at a time scores each."""


class LegacyQuarantinedPost(msgspec.Struct, frozen=True, array_like=True):
    """A quarantined post as release 0.1.0 stored it. `QuarantineStore.migrate` converts it."""

    offset: int
    time: int
    author_hash: int
    overtakes: int
    facts: bytes
    area_row: bytes


class Position(msgspec.Struct, frozen=True, omit_defaults=True):
    """How far one input partition has been stored. The field names are MessagePack keys."""

    offset: int | None = None  # of the next record to read; None is the earliest
    topic_id: str = ""  # Kafka's id of the topic that `offset` refers to; empty if unknown
    last: int = UNSET  # the time of the last accepted post
    head: int = UNSET  # the earlier of the last two, so that one outlier does not move it
    redo_until: int = 0  # records below this offset are being read again, after a data loss
    quarantined_from: int | None = None  # the time of the partition's earliest quarantined post
    legacy_quarantine: tuple[LegacyQuarantinedPost, ...] = msgspec.field(default=(), name="doubted")

    def advance_head(self, accepted_times: Ints) -> Position:
        """Return this position after one or more posts with `accepted_times`, in their order."""
        previous, last = [self.last, *accepted_times[-2:].tolist()][-2:]
        return replace(self, last=last, head=last if previous == UNSET else min(previous, last))

    def to_progress(self, partition: InputPartition) -> PartitionProgress:
        """Return what the watermark needs of this position of `partition`."""
        head = self.head if partition.topic == "tweets" else None
        legacy_time = min((post.time for post in self.legacy_quarantine), default=None)
        return PartitionProgress(self.offset or 0, head, self.quarantined_from or legacy_time)


encode_position = msgspec.msgpack.Encoder().encode
_decode_position = msgspec.msgpack.Decoder(Position).decode
_DEFAULT_POSITION = Position()


@cache
def _encode_field_name(partition: InputPartition) -> bytes:
    return str(partition).encode()


class Checkpoint:
    """An atomic snapshot of the hash."""

    def __init__(self, fields: dict[bytes, bytes]) -> None:
        self.fields = fields
        self.newest = self._get_integer("newest", UNSET)  # the time of the newest accepted post
        self.newest_is_live = bool(self._get_integer("live", 0))  # whether it was live on arrival
        self.frontier = self._get_integer("frontier", self.newest)  # see `event_time.quarantine`
        self.clock = self._get_integer("clock", UNSET)  # the time that every shard has reached
        self.quarantine_version = self._get_integer("quarantine", 0)
        self.sequence_number = self._get_integer("serial", 0)  # of the journal's last entry
        self.forgotten_bytes = self._get_integer("forgotten", 0)  # the length of that key

    @cached_property
    def watermark(self) -> int:
        """The minimum of all shards' watermarks. `clock` is later while a live feed is quiet."""
        return self.get_watermark(range(SHARD_COUNT), self.clock)

    def get_watermark(self, shards: Iterable[int], clock: int) -> int:
        """Return the event time, at most `clock`, up to which `shards` have processed all posts."""
        return min([clock, *(self._get_integer(f"watermark:{shard}", clock) for shard in shards)])

    def get_scored_time(self, shard: int) -> int:
        """Return the time up to which the events of `shard` have been published."""
        return self._get_integer(f"scored:{shard}", UNSET)

    def get_position(self, partition: InputPartition) -> Position:
        """Return the stored position of `partition`, or the default if it has none."""
        stored = self.fields.get(_encode_field_name(partition))
        return _decode_position(stored) if stored else _DEFAULT_POSITION

    def get_positions(self) -> dict[InputPartition, Position]:
        """Return every stored position."""
        names = (field.decode().partition(":") for field in self.fields)
        partitions = (
            InputPartition(topic, int(number))
            for topic, _, number in names
            if topic in ("tweets", "follows")
        )
        return {partition: self.get_position(partition) for partition in partitions}

    def compute_lag(
        self,
        end_offsets: Mapping[InputPartition, int],
        start_offsets: Mapping[InputPartition, int] = {},
    ) -> dict[InputPartition, int]:
        """Return how many records from `start_offsets` to `end_offsets` are not yet stored."""
        return {
            each: max(0, end - max(start_offsets.get(each, 0), self.get_position(each).offset or 0))
            for each, end in end_offsets.items()
        }

    def _get_integer(self, field: str, default: int) -> int:
        # Redis 7.2.0 to 7.2.4 may have stored an integer as 1.7e+9.
        return int(float(self.fields.get(field.encode(), default)))


def get_control_key(store: Store, name: str) -> str:
    """Return the key `name` in the hash slot of the keys that change together."""
    return store.format_key("{control}", name)


def read_checkpoint(store: Store) -> Checkpoint:
    """Return the current checkpoint of `store`."""
    return Checkpoint(store.client.hgetall(get_control_key(store, "progress")))


def write_watermark(store: Store, shards: list[int], watermark: int) -> None:
    """Set the watermark of `shards`, which the caller has leased."""
    args = [each for shard in shards for each in (f"watermark:{shard}", str(watermark))]
    store.run_scripts(ScriptCall("hash_set_persistent", [get_control_key(store, "progress")], args))


def read_counts(store: Store) -> dict[str, int]:
    """Return the number of records with each outcome, such as `posts` and `reject:late`."""
    counts: dict[Any, Any] = store.client.hgetall(get_control_key(store, "counts"))
    return {name.decode(): int(count) for name, count in sorted(counts.items())}
