"""Decoding raw Kafka batches into one batch of columns."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from broadstreet.decoding.decoder import Decoder
from broadstreet.kafka.patches.batch_reader import RawRecordBatch
from broadstreet.schema.partitions import InputPartition
from broadstreet.schema.records import DecodedBatch
from broadstreet_models.arrays import Ints

_CHUNK_BYTES = 200_000  # parsed at once: few enough to stay in the CPU cache
_RECORDS_PER_GROUP = 2000  # validated at once, which has a fixed cost


class DecodedRecords(NamedTuple):
    """One topic's records, decoded and indexed from 0. Each partition's are in offset order."""

    decoded: DecodedBatch
    partition: Ints
    offset: Ints
    arrived_s: float = 0  # the first record's Kafka timestamp

    def get_origin(self, index: int) -> tuple[int, int]:
        """Return the partition and offset of the record at `index`."""
        return int(self.partition[index]), int(self.offset[index])

    @staticmethod
    def join(parts: Sequence[DecodedRecords]) -> DecodedRecords:
        if len(parts) == 1:
            return parts[0]
        empty = np.empty(0, np.int64)
        return DecodedRecords(
            DecodedBatch.concatenate(
                [part.decoded for part in parts], [len(part.offset) for part in parts]
            ),
            np.concatenate([empty, *(part.partition for part in parts)]),
            np.concatenate([empty, *(part.offset for part in parts)]),
            parts[0].arrived_s if parts else 0,
        )


class InputBatch(NamedTuple):
    tweets: DecodedRecords
    follows: DecodedRecords
    offsets: dict[InputPartition, int]  # of the next record to read, in each owned partition
    drained_at: int | None = None  # the journal's sequence number when all were last found idle
    is_small: bool = False  # if so, it passes every stage before the next batch is fetched


class BatchBuilder:
    """Accumulates an `InputBatch` over several fetches: raw tweets are too large for just one."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoders: dict[str, Callable[[Iterable[list[Any]]], DecodedBatch]] = {
            "tweets": decoder.decode_tweet_chunks,
            "follows": lambda chunks: decoder.decode_follows(list(chain(*chunks))),
        }
        self._parts: dict[str, list[DecodedRecords]] = {topic: [] for topic in self._decoders}

    async def add_raw_batches(
        self, raw_batches: list[tuple[InputPartition, RawRecordBatch]]
    ) -> None:
        """Decode `raw_batches` on the thread that received them, whose CPU cache holds them."""
        for topic, decode in self._decoders.items():
            pending = deque((index, batch) for (name, index), batch in raw_batches if name == topic)
            while pending:
                group = _RecordGroup()
                decoded = decode(group.read_chunks(pending))
                partition, offset = group.list_origins()
                self._parts[topic].append(
                    DecodedRecords(decoded, partition, offset, group.arrived_s)
                )
                await asyncio.sleep(0)  # lets the next fetch proceed

    def build_batch(
        self, offsets: dict[InputPartition, int], drained_at: int | None, is_small: bool
    ) -> InputBatch:
        tweets, follows = map(DecodedRecords.join, self._parts.values())
        return InputBatch(tweets, follows, offsets, drained_at, is_small)


class _RecordGroup:
    """Records that are decoded together, with their partitions and offsets."""

    def __init__(self) -> None:
        self._runs: list[tuple[int, int, int]] = []  # a partition, a first offset and a length
        self.arrived_s = 0.0

    def read_chunks(self, raw_batches: deque[tuple[int, RawRecordBatch]]) -> Iterator[list[Any]]:
        """Remove batches from `raw_batches` until the group is full, and yield their values."""
        record_count = 0
        while raw_batches and record_count < _RECORDS_PER_GROUP:
            values: list[Any] = []
            size_bytes = 0
            while raw_batches and size_bytes < _CHUNK_BYTES:
                partition, raw_batch = raw_batches.popleft()
                if records := raw_batch.read_new_records():
                    values += [record.value for record in records]
                    if records[-1].offset - records[0].offset < len(records):
                        self._runs.append((partition, records[0].offset, len(records)))
                    else:  # compaction has left gaps
                        self._runs += [(partition, record.offset, 1) for record in records]
                    self.arrived_s = self.arrived_s or (records[0].timestamp or 0) / 1000
                    size_bytes += len(records) * len(records[0].value or b"")
            record_count += len(values)
            if values:
                yield values

    def list_origins(self) -> tuple[Ints, Ints]:
        """Return the partition and the offset of each record that has been read."""
        partitions, first_offsets, lengths = np.array(self._runs, np.int64).reshape(-1, 3).T
        shifts = np.repeat(first_offsets - (np.cumsum(lengths) - lengths), lengths)
        return np.repeat(partitions, lengths), shifts + np.arange(len(shifts))
