"""The API's view of the counts, in which successive results never differ by a small group."""

from collections.abc import Sequence
from datetime import date
from functools import partial
from itertools import groupby
from operator import itemgetter

import numpy as np
from msgspec.structs import replace

from broadstreet.areas.history import AreaHistory
from broadstreet.settings import Settings
from broadstreet.store.area_counts import AreaStore
from broadstreet.store.connection import Store
from broadstreet.store.served_counts import ClustersById, ServedAreaStore
from broadstreet_models.areas.counts import sum_published
from broadstreet_models.clusters.records import Cluster, TrackedCluster
from broadstreet_models.clusters.tracking import hold_small_change


class ServedHistory(AreaHistory):
    """Reading an open day records what was served. See `broadstreet_models.areas.served`."""

    _area_store: ServedAreaStore

    def __init__(self, settings: Settings, store: Store) -> None:
        super().__init__(settings, store)
        self._area_store, self._current_store = ServedAreaStore(store), AreaStore(store)

    def _read_tracked_clusters(self, first: date, last: date) -> list[tuple[int, TrackedCluster]]:
        result = []
        for day, entries in groupby(super()._read_tracked_clusters(first, last), itemgetter(0)):
            tracked = [each for _, each in entries]
            served = self._area_store.update_clusters(day, partial(self._advance, day, tracked))
            result += [(day, replace(each, cluster=served[each.cluster_id])) for each in tracked]
        return result

    def _advance(
        self, day: int, tracked: Sequence[TrackedCluster], served: ClustersById
    ) -> ClustersById:
        """Return the `served` clusters of `day`, advanced to the current ones in `tracked`."""
        return served | {
            each.cluster_id: hold_small_change(
                served.get(each.cluster_id), self._exclude_unserved(day, each.cluster)
            )
            for each in tracked
            if each.cluster != served.get(each.cluster_id)
        }

    def _exclude_unserved(self, day: int, cluster: Cluster) -> Cluster:
        """Lower the count of `cluster` by the sick posts that its areas' served counts lack."""
        days = range(day - cluster.day_count + 1, day + 1)
        current, served = (
            sum(
                sum_published(areas[np.isin(areas["area"], cluster.areas)])[1]
                for areas in store.read_areas(days)
            )
            for store in (self._current_store, self._area_store)
        )
        return replace(cluster, shown_count=max(0, cluster.shown_count - (current - served)))
