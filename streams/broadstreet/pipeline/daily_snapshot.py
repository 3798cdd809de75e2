"""Saves what outlives a day's visits: the snapshot for the forecast and census, and home areas."""

from collections.abc import Sequence
from itertools import batched, chain

import numpy as np

from broadstreet.store.connection import Store
from broadstreet.store.follow_graph import FollowGraph
from broadstreet.store.home_areas import HomeAreaStore
from broadstreet.store.snapshots import SnapshotBuffer
from broadstreet_models import grid
from broadstreet_models.arrays import join_lists
from broadstreet_models.exposure.index import ExposureIndex
from broadstreet_models.exposure.tables import NEVER
from broadstreet_models.forecast.snapshot import Snapshot, list_snapshot_days, take_snapshot
from broadstreet_models.rules import DAY_S

_USERS_PER_READ = 10_000


class DailySnapshotter:
    """Collects a snapshot at each UTC midnight while the watermark moves from `start` to `target`.

    A sparse feed passes hundreds of midnights in one batch, so they are saved together. Saving a
    day again is idempotent. `exposure.now` may be later than `target`.
    """

    def __init__(self, exposure: ExposureIndex, target: int, start: int) -> None:
        self._exposure, self._snapshots = exposure, dict[int, Snapshot]()
        self._start_day = self._reached_day = start // DAY_S
        self._pending_days = list_snapshot_days(exposure, start, target)[::-1]

    @property
    def next_midnight(self) -> int:
        return self._pending_days[-1] * DAY_S if self._pending_days else NEVER

    def take_snapshot(self, watermark: int) -> None:
        """Take a snapshot if `watermark`, which must not pass `next_midnight`, has reached it."""
        self._reached_day = watermark // DAY_S
        if watermark == self.next_midnight:
            self._snapshots[self._pending_days.pop()] = take_snapshot(self._exposure, watermark)

    def save_snapshots(self, store: Store, shards: Sequence[int]) -> None:
        """Store the snapshots, and the day that the owned `shards` have reached."""
        if self._snapshots:
            self._update_home_areas(store)
            self._add_friend_counts(store)
        if self._reached_day > self._start_day:
            SnapshotBuffer(store).write_snapshots(self._snapshots, shards, self._reached_day)

    def _update_home_areas(self, store: Store) -> None:
        start, stop = (min(self._snapshots) - 1) * DAY_S, max(self._snapshots) * DAY_S
        digests, cells, times = self._exposure.list_visits(start, stop)
        if len(digests):
            centers = grid.compute_centers(cells, self._exposure.rules.cell_m)
            HomeAreaStore(store).add_visits(times // DAY_S, digests, *centers)

    def _add_friend_counts(self, store: Store) -> None:
        snapshots = self._snapshots.values()
        by_day = [each.users[each.rows["in_census"]] for each in snapshots]
        chunks = batched(chain(*by_day), _USERS_PER_READ, strict=False)
        counts = join_lists(map(FollowGraph(store).count_friends, chunks))
        parts = np.split(np.array(counts), np.cumsum(list(map(len, by_day)))[:-1])
        for snapshot, friend_counts in zip(snapshots, parts, strict=True):
            snapshot.rows["friend_count"][snapshot.rows["in_census"]] = friend_counts
