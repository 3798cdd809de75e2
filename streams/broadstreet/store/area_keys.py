"""The layout that area counts and clusters share: a hash for each day, and indexes of days."""

import math
from collections.abc import Sequence
from itertools import chain

from broadstreet.store.connection import RedisValue, ScriptCall, Store
from broadstreet_models.rules import DAY_S


class AreaKeys:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.rows_ttl_s = max(1, store.settings.retention_s)
        self.counts_ttl_s = max(1, round(store.settings.history_days * DAY_S))

    def format_key(self, name: str, day: int | None = None) -> str:
        return self._store.format_key("areas", name if day is None else f"{{{day}}}:{name}")

    def build_set_call(self, name: str, day: int, ttl_s: int, **fields: RedisValue) -> ScriptCall:
        """Return the call that sets `fields` in the hash `name` of `day`."""
        args = [ttl_s, *chain.from_iterable(fields.items())]
        return ScriptCall("hash_set", [self.format_key(name, day)], args)

    def build_index_call(self, index: str, ttl_s: int, *days: int) -> ScriptCall:
        """Return the call that adds `days` to `index`."""
        return ScriptCall("areas_list", [self.format_key(index)], [ttl_s, *days])

    def read_days(self, index: str, first: float = -math.inf, last: float = math.inf) -> list[int]:
        """Return the days in `index` from `first` to `last` inclusive, in order."""
        return list(map(int, self._store.client.zrangebyscore(self.format_key(index), first, last)))

    def read_field(self, name: str, days: Sequence[int], field: str) -> list[bytes | None]:
        """Return `field` of the hash `name` of each of `days`."""
        pipeline = self._store.create_pipeline()
        for day in days:
            pipeline.hget(self.format_key(name, day), field)
        return list(pipeline.execute())

    def remove_days(self, index: str, days: Sequence[int]) -> None:
        """Remove `days` from `index`."""
        if days:
            call = ScriptCall("entries_drop", [self.format_key(index)], ["ZREM", *days])
            self._store.run_scripts(call)

    def delete_days(self, name: str, index: str, days: Sequence[int]) -> None:
        """Delete the hash `name` of each of `days`, then remove them from `index`."""
        self._store.run_per_key("keys_unlink", [self.format_key(name, day) for day in days])
        self.remove_days(index, days)
