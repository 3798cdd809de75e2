"""Splitting a fetch response into record batches, in place of aiokafka's `MemoryRecords`.

aiokafka fails for ever on two kinds of batch that Kafka stores: a control batch that compaction has
emptied, and a batch with a header name that is not UTF-8.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import google_crc32c
from aiokafka import errors
from aiokafka.record.default_records import DefaultRecordBatch, _DefaultRecordBatchPy
from aiokafka.record.legacy_records import LegacyRecordBatch

_HEADER = struct.Struct(">8xi4xbI")  # a batch's length, format version and checksum
_LENGTH_END = 12
_RECORD_COUNT = slice(57, 61)
_MIN_LENGTHS = 14, 49  # before format version 2, and since


class RecordBatch:
    """A producer's batch, with the attributes that aiokafka's fetcher reads."""

    is_control_batch = False

    def __init__(self, batch: Any, data: memoryview) -> None:
        self._batch, self._data = batch, data
        self.next_offset: int = batch.next_offset
        self.producer_id, self.is_transactional = batch.producer_id, batch.is_transactional
        self.base_offset = getattr(batch, "base_offset", None)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.read_records())

    def read_records(self) -> list[Any]:
        """Return the records. Each has a `value`, an `offset` and a `timestamp`."""
        try:
            return list(self._batch)
        except UnicodeDecodeError:
            records = iter(_DefaultRecordBatchPy(self._data))
            records._buffer = _LenientBytes(records._buffer)
            return list(records)


class RawRecordBatch(RecordBatch):
    """A batch that aiokafka does not parse: it sees one record, this object, at the last offset."""

    def __init__(self, batch: Any, data: memoryview) -> None:
        super().__init__(batch, data)
        self.first_offset = self.offset = self.next_offset - 1

    def __iter__(self) -> Iterator[Self]:
        yield self

    def read_new_records(self) -> list[Any]:
        """Return the records from `first_offset` on."""
        records = self.read_records()
        if records and records[0].offset < self.first_offset:
            return [record for record in records if record.offset >= self.first_offset]
        return records


class BatchReader:
    """Yields each producer batch in `data` as a `batch_class`, after verifying its checksum."""

    def __init__(self, data: bytes, batch_class: type[RecordBatch] = RecordBatch) -> None:
        self._remaining, self._batch_class = memoryview(data), batch_class

    def size_in_bytes(self) -> int:
        return len(self._remaining)

    def has_next(self) -> bool:
        """Return whether a whole batch remains. A response may end with a truncated one."""
        size = len(self._remaining)
        return size >= _HEADER.size and self._read_header()[0] <= size

    def next_batch(self) -> Any:
        size, version, checksum = self._read_header()
        data, self._remaining = self._remaining[:size], self._remaining[size:]
        if version < 2:
            batch = LegacyRecordBatch(data, version)
            is_valid = batch.validate_crc()
        else:
            batch = DefaultRecordBatch(data)
            is_valid = google_crc32c.value(data[_HEADER.size :]) == checksum  # in hardware
        if not is_valid:
            raise errors.CorruptRecordException(f"a batch does not match its checksum {checksum}")
        if not batch.is_control_batch:
            return self._batch_class(batch, data)
        return batch if any(data[_RECORD_COUNT]) else _EmptyControlBatch(batch.next_offset)

    def _read_header(self) -> tuple[int, int, int]:
        length, version, checksum = _HEADER.unpack_from(self._remaining)
        if length < _MIN_LENGTHS[version > 1]:
            raise errors.CorruptRecordException(f"a batch has the invalid length {length}")
        return _LENGTH_END + length, version, checksum


class _EmptyControlBatch(NamedTuple):
    """aiokafka skips a control batch that has no producer id, without reading its marker."""

    next_offset: int
    producer_id: None = None
    is_control_batch: bool = True


class _LenientBytes(bytearray):
    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return _LenientBytes(item) if isinstance(index, slice) else item

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)
