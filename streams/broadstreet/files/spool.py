"""A file of records, one a line, with an external merge sort."""

from bisect import bisect_right
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import pairwise
from pathlib import Path

from broadstreet.files.temporary_files import append_bytes, explain_write_errors

_BATCH_BYTES = 4 << 20
_RUN_BYTES = 16 << 20
_BLOCKS_PER_BATCH = 64


class Spool:
    """Records in the file `path`, which may be larger than memory."""

    def __init__(self, path: Path) -> None:
        self.path, self.count = path, 0
        self._size = 0
        self._run_starts = [0]

    def add(self, lines: bytes) -> None:
        """Append `lines`, each of which ends with a line end."""
        append_bytes(self.path, lines)
        self.count += lines.count(b"\n")
        self._size += len(lines)

    def sort(self) -> None:
        """Make `read_batches` yield the records in byte order. Add none afterwards.

        Runs that fit in memory are sorted in place, and merged as they are read.
        """
        self._run_starts = []
        with explain_write_errors(), self.path.open("r+b") as file:
            for run in self._read_blocks(0, self._size, _RUN_BYTES):
                self._run_starts.append(file.tell())
                run.sort()
                file.write(b"\n".join([*run, b""]))

    def read_batches(self) -> Iterator[list[bytes]]:
        """Yield the records in batches, without their line ends."""
        if len(self._run_starts) == 1:
            return self._read_blocks(0, self._size, _BATCH_BYTES)
        spans = pairwise([*self._run_starts, self._size])
        return _merge_runs(
            [self._read_blocks(*span, _BATCH_BYTES // _BLOCKS_PER_BATCH) for span in spans]
        )

    def _read_blocks(self, start: int, stop: int, size: int) -> Iterator[list[bytes]]:
        while start < stop:
            with self.path.open("rb") as file:  # there may be more runs than files can be open
                file.seek(start)
                lines = (file.read(min(size, stop - start) - 1) + file.readline()).split(b"\n")
                start = file.tell()
            lines.pop()
            yield lines


def _merge_runs(runs: list[Iterator[list[bytes]]]) -> Iterator[list[bytes]]:
    """Merge the sorted `runs`, always reading from the one whose last record is smallest."""
    heap, buffered = [(b"", run_index) for run_index in range(len(runs))], list[bytes]()
    while heap:
        for _ in range(_BLOCKS_PER_BATCH):
            if heap and (block := next(runs[run_index := heappop(heap)[1]], None)):
                buffered += block
                heappush(heap, (block[-1], run_index))
        buffered.sort()
        if ready_count := bisect_right(buffered, heap[0][0]) if heap else len(buffered):
            yield buffered[:ready_count]
            del buffered[:ready_count]
