"""Hash partitioning of more rows than fit in memory."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from broadstreet.files.temporary_files import append_bytes
from broadstreet_models.arrays import Records

MAX_ROWS_IN_MEMORY = 400_000

_PARTITION_COUNT = 256
# Fibonacci hashing: the top byte depends on every bit.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class DiskPartitions:
    """Accepts rows in any order, and returns those with equal `key` in the same partition."""

    def __init__(self, directory: Path, dtype: np.dtype[np.void], key: str) -> None:
        self._paths = [directory / f"{key}-{index}" for index in range(_PARTITION_COUNT)]
        self._dtype, self._key = dtype, key
        self._buffered: list[Records] = []
        self._buffered_count, self._has_spilled = 0, False

    def add(self, rows: Records) -> None:
        """Add `rows`, and spill to disk if more than `MAX_ROWS_IN_MEMORY` are buffered."""
        self._buffer_rows(rows)
        if self._buffered_count > MAX_ROWS_IN_MEMORY:
            self._spill_buffer()

    def read_partitions(self) -> Iterator[Records]:
        """Yield every row once, in non-empty partitions. Rows with equal keys stay in order."""
        if self._has_spilled:
            self._spill_buffer()
            for path in filter(Path.exists, self._paths):
                self._buffer_rows(np.fromfile(path, self._dtype))
                path.unlink()
                if self._buffered_count > MAX_ROWS_IN_MEMORY // 2:
                    yield self._drain_buffer()
        if self._buffered_count:
            yield self._drain_buffer()

    def _buffer_rows(self, rows: Records) -> None:
        self._buffered.append(rows)
        self._buffered_count += len(rows)

    def _drain_buffer(self) -> Records:
        rows = np.concatenate([np.empty(0, self._dtype), *self._buffered])
        self._buffered, self._buffered_count = [], 0
        return rows

    def _spill_buffer(self) -> None:
        rows = self._drain_buffer()
        hashes = rows[self._key].view(np.uint64) * _HASH_MULTIPLIER
        partition = (hashes >> np.uint64(56)).astype(np.uint8)
        ends = np.cumsum(np.bincount(partition, minlength=_PARTITION_COUNT))
        chunks = np.split(rows.take(np.argsort(partition, kind="stable")), ends[:-1])
        for path, chunk in zip(self._paths, chunks, strict=True):
            if len(chunk):
                append_bytes(path, chunk.tobytes())
        self._has_spilled = True
