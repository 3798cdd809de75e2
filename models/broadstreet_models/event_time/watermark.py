"""The watermark: the event time before which no partition has an unread post.

A partition with a backlog holds it back, an *idle* one does not, and *alignment* pauses a partition
that is far ahead of the others. Wall time is passed in, in seconds.
"""

from collections import deque
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from broadstreet_models.rules import DAY_S, HOUR_S

UNSET = -1
"""The time of a stream that has had no post."""

MAX_LEAD_S, MAX_LEAD_RECORDS = DAY_S, 20_000
"""A partition is read MAX_LEAD_S beyond the slowest one, and then for MAX_LEAD_RECORDS more.

That bounds the facts that wait in memory. Time alone would pause sparse history at every fetch.
"""


class ScoreTarget(NamedTuple):
    """The times to score up to. `clock` is later than `watermark` while a live feed is quiet."""

    clock: int
    watermark: int


class PartitionProgress(NamedTuple):
    """How far one partition has been stored."""

    offset: int
    head: int | None  # the time that its posts have reached; None if its records have no time
    quarantined_from: int | None = None  # the time of its earliest quarantined post


@dataclass(slots=True)
class _PartitionState:
    progress: PartitionProgress
    active_at_s: float  # the wall time when its head last rose
    aligned_offset: int  # its offset when it was last within MAX_LEAD_S of the slowest
    end_offset: int = 0
    read_through: int = UNSET  # it has been read up to where it ended when this time was newest
    pending_end: tuple[int, int] | None = None  # an end offset, and `read_through` once reached
    idle_through: int = UNSET

    @property
    def has_backlog(self) -> bool:
        return self.progress.offset < self.end_offset


class WatermarkTracker[P: Hashable]:
    """Computes the watermark from the partitions' progress and end offsets.

    A partition with a backlog holds the watermark just before its head. One that is caught up
    holds it at the end of the hour until it has been idle for `idle_s`, because a fast feed can put
    days into one partition before the next gets its share. Posts of the last `live_s` do not wait.
    """

    def __init__(self, idle_s: float, live_s: float) -> None:
        self._idle_s, self._live_s = idle_s, live_s
        self._partitions: dict[P, _PartitionState] = {}
        self._history: deque[tuple[float, int]] = deque()  # when each newest time was first known
        self._newest = self._newest_before_idle = UNSET
        self._wall_s = 0.0

    def record_progress(
        self, wall_s: float, newest: int, progress: Mapping[P, PartitionProgress]
    ) -> None:
        """Record each partition's `progress` and the `newest` accepted time, at `wall_s`."""
        self._wall_s = wall_s
        if newest != self._newest:
            self._newest = newest
            self._history.append((wall_s, newest))
        while self._history and self._history[0][0] <= wall_s - self._idle_s:
            self._newest_before_idle = self._history.popleft()[1]
        for partition, new in progress.items():
            state = self._partitions.setdefault(partition, _PartitionState(new, wall_s, new.offset))
            old, state.progress = state.progress, new
            if (new.head or 0) > (old.head or 0) or new.quarantined_from != old.quarantined_from:
                state.active_at_s = wall_s
            if state.pending_end and new.offset >= state.pending_end[0]:
                state.read_through, state.pending_end = state.pending_end[1], None

    def record_end_offsets(self, end_offsets: Mapping[P, int]) -> None:
        """Record `end_offsets`, which must have been requested after the last `record_progress`."""
        for partition, end_offset in end_offsets.items():
            state = self._partitions[partition]
            state.end_offset = end_offset
            if state.has_backlog:
                state.pending_end = state.pending_end or (end_offset, self._newest)
                continue
            state.read_through, state.pending_end = self._newest, None
            if self._is_idle(state):
                state.idle_through = self._newest_before_idle

    def compute_watermark(self, previous: int) -> int:
        """Return the watermark that follows `previous`. A backlog may make it earlier."""
        is_live = self._newest >= self._wall_s - self._live_s and self._newest - previous < HOUR_S
        watermark = self._newest
        for state in self._partitions.values():
            _, head, quarantined_from = state.progress
            limit = state.read_through
            if head is not None and not is_live:
                limit = min(limit, (max(head, previous) // HOUR_S + 1) * HOUR_S - 1)
            watermark = min(watermark, max(limit, (head or 0) - 1, state.idle_through))
            if quarantined_from is not None:
                watermark = min(watermark, quarantined_from - 1)
        return watermark

    def find_leading_partitions(self, watermark: int) -> set[P]:
        """Return the partitions to pause, so that they stay aligned with the slowest."""
        backlog_heads = [
            UNSET if state.progress.head is None else state.progress.head
            for state in self._partitions.values()
            if state.has_backlog
        ]
        limit = max(watermark, min(backlog_heads, default=self._newest)) + MAX_LEAD_S
        for state in self._partitions.values():
            if (state.progress.head or 0) <= limit:
                state.aligned_offset = state.progress.offset
        return {
            partition
            for partition, state in self._partitions.items()
            if state.progress.offset > state.aligned_offset + MAX_LEAD_RECORDS
        }

    @property
    def backlog(self) -> int:
        """The number of unread records before the last recorded end offsets."""
        states = self._partitions.values()
        return sum(max(0, state.end_offset - state.progress.offset) for state in states)

    @property
    def is_drained(self) -> bool:
        """Whether every partition has reached its recorded end offset, and is idle."""
        return all(map(self._is_idle, self._partitions.values()))

    def _is_idle(self, state: _PartitionState) -> bool:
        return not state.has_backlog and state.active_at_s <= self._wall_s - self._idle_s
