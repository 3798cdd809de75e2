"""The cluster scan's input and results in Redis. `<day>` is the number of local days since 1970.

areas:{<day>}:cases         hash        CASE_COUNT records, for the scan's window. Not suppressed
areas:{<day>}:sick-authors  hash        sick authors' hashes with no area, for MAX_CLUSTER_DAYS
areas:{<day>}:sketches      hash        SKETCH records, in their place in aggregate-only mode
areas:{<day>}:counts        hash        the field `clusters`, beside the day's area counts
areas:cases, :sick-authors, :sketches   sorted sets of the days that have each of those keys
areas:unscanned             sorted set  days whose cases have changed since their last scan
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import msgspec
import numpy as np

from broadstreet.store.area_keys import AreaKeys
from broadstreet.store.connection import RedisValue, ScriptCall, Store
from broadstreet_models.arrays import Ints, Records
from broadstreet_models.clusters.cases import CASE_COUNT, WINDOW_DAYS
from broadstreet_models.clusters.records import TrackedCluster
from broadstreet_models.clusters.sketches import SKETCH
from broadstreet_models.rules import DAY_S

type AuthorKey = Literal["sick-authors", "sketches"]


class ClusterStore:
    def __init__(self, store: Store) -> None:
        self._store, self._keys = store, AreaKeys(store)
        window_ttl_s = WINDOW_DAYS * DAY_S + self._keys.rows_ttl_s
        self._cases_ttl_s = min(window_ttl_s, self._keys.counts_ttl_s)

    def write_cases(
        self, days: Mapping[int, tuple[Records, Ints | Records]], author_key: AuthorKey
    ) -> None:
        """Store each day's cases, and its authors under `author_key`. Mark the day as unscanned."""
        keys, cases_ttl_s, authors_ttl_s = self._keys, self._cases_ttl_s, self._keys.rows_ttl_s
        calls = [
            keys.build_index_call("cases", cases_ttl_s, *days),
            keys.build_index_call(author_key, authors_ttl_s, *days),
            keys.build_index_call("unscanned", cases_ttl_s, *days),
        ]
        for day, (cases, authors) in days.items():
            calls += (
                keys.build_set_call("cases", day, cases_ttl_s, data=cases.tobytes()),
                keys.build_set_call(author_key, day, authors_ttl_s, data=authors.tobytes()),
            )
        self._store.run_scripts(*calls)

    def read_cases(self, days: Sequence[int]) -> list[Records]:
        values = self._keys.read_field("cases", days, "data")
        return [np.frombuffer(value or b"", CASE_COUNT) for value in values]

    def read_sick_authors(self, days: Sequence[int]) -> list[Ints]:
        values = self._keys.read_field("sick-authors", days, "data")
        return [np.frombuffer(value or b"", "<i8") for value in values]

    def find_sick_author_days(self, author_hash: int) -> list[int]:
        """Return the days whose sick authors include `author_hash`."""
        days = self._keys.read_days("sick-authors")
        by_day = zip(days, self.read_sick_authors(days), strict=True)
        return [day for day, hashes in by_day if author_hash in hashes]

    def read_sketches(self, days: Sequence[int]) -> list[Records]:
        values = self._keys.read_field("sketches", days, "data")
        return [np.frombuffer(value or b"", SKETCH) for value in values]

    def build_replace_author_calls(self, replace: Callable[[Ints], Ints]) -> list[ScriptCall]:
        """Return the calls that apply `replace` to each day's sick authors' hashes."""
        calls, days = [], self._keys.read_days("sick-authors")
        for day, hashes in zip(days, self.read_sick_authors(days), strict=True):
            old_data, new_data = hashes.tobytes(), np.sort(replace(hashes)).tobytes()
            if new_data != old_data:
                args: list[RedisValue] = ["HGET", "HSET", "data", old_data, new_data]
                key = self._keys.format_key("sick-authors", day)
                calls.append(ScriptCall("areas_replace", [key], args))
        return calls

    def read_unscanned_days(self) -> list[int]:
        return self._keys.read_days("unscanned")

    def write_clusters(self, day: int, clusters: list[TrackedCluster]) -> None:
        """Store the `clusters` of `day`, and mark it as scanned."""
        if clusters:
            keys, value = self._keys, msgspec.json.encode(clusters)
            call = keys.build_set_call("counts", day, keys.counts_ttl_s, clusters=value)
            self._store.run_scripts(call)
        self._keys.remove_days("unscanned", [day])

    def read_clusters(self, days: Sequence[int]) -> list[list[TrackedCluster]]:
        values = self._keys.read_field("counts", days, "clusters")
        return [msgspec.json.decode(value or b"[]", type=list[TrackedCluster]) for value in values]

    def expire_days(self, name: Literal["cases"] | AuthorKey, before: int) -> None:
        """Delete the key `name` of each day before `before`."""
        self._keys.delete_days(name, name, self._keys.read_days(name, last=before - 1))
