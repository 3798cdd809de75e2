"""A worker's lease on its partitions and shards. Kafka assigns them, and the lease fences them."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import NoReturn

import msgspec

from broadstreet.core.timestamps import format_time
from broadstreet.store.checkpoint import SHARD_COUNT, get_control_key
from broadstreet.store.connection import RedisValue, ScriptCall, Store
from broadstreet.store.errors import FencedError
from broadstreet.store.fenced_lease import FencedLease

_CLOCK_SKEW_MS = 500  # allowed between the nodes of a Redis Cluster


class Lease(FencedLease):
    """While it is held, every script of its store carries a deadline that Redis enforces."""

    def __init__(
        self, store: Store, holder: str | None = None, config: Mapping[str, str] = {}
    ) -> None:
        """A process that passes the same `holder` again takes over its own earlier lease.

        A claim raises `FencedError` unless the stored setup has the fields in `config`.
        """
        names = "workers", "leases", "read", "progress", "journal", "setup"
        super().__init__(store, [get_control_key(store, name) for name in names], holder)
        self._config = msgspec.msgpack.encode(config)

    def claim(self, names: Sequence[str]) -> bool:
        """Replace this holder's leases with `names`. Returns False if a live worker holds any."""
        return self._extend_deadline("lease_claim", _CLOCK_SKEW_MS, self._config, *names)

    def renew(self) -> None:
        """Extend the deadline, or raise `FencedError` if the lease is lost."""
        if not self._extend_deadline("lease_renew"):
            raise FencedError("this worker's lease is no longer in Redis")

    async def keep_alive(self) -> NoReturn:
        """Renew until cancelled. Raises if the lease is lost."""
        while True:
            await asyncio.sleep(self._renewal_interval_s)
            await asyncio.to_thread(self.renew)

    def release(self) -> None:
        """Give up every lease, without waiting for the deadline."""
        self._valid_until = 0
        self._store.run_scripts(ScriptCall("entries_drop", self._keys[:1], ["HDEL", self.holder]))

    def acknowledge_progress(
        self, sequence_number: int, shards: Sequence[int], scored_time: int, written_clock: int
    ) -> int:
        """Record that the journal is read to `sequence_number`, and `shards` to `scored_time`.

        Returns the stream clock, and writes the `clock` key if that is later than `written_clock`.
        """
        args: list[RedisValue] = [self.holder, sequence_number, scored_time, len(shards)]
        args += [f"scored:{shard}" for shard in dict.fromkeys([*shards, *range(SHARD_COUNT)])]
        [clock] = self._store.run_scripts(ScriptCall("lease_acknowledge", self._keys, args))
        if clock > written_clock:
            self._store.run_scripts(
                ScriptCall("clock_advance", [self._store.format_key("clock")], [format_time(clock)])
            )
        return int(clock)


def count_live_workers(store: Store) -> int:
    """Return the number of workers whose lease has not expired."""
    [count] = store.run_scripts(ScriptCall("lease_count", [get_control_key(store, "workers")]))
    return int(count)
