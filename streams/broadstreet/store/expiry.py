"""Renewing the TTLs of personal keys while the stream flows.

A key's TTL is set when it is written, and a state that does not change is not written again.
"""

import time
from collections.abc import Sequence
from itertools import batched

from broadstreet.store.checkpoint import SHARD_COUNT, get_control_key, read_checkpoint
from broadstreet.store.connection import ScriptCall, Store
from broadstreet.store.errors import StaleStateError
from broadstreet.store.shards import format_shard_key

_RENEWALS_PER_RETENTION = 14
_KEYS_PER_ROUND_TRIP = 20_000


class ExpiryRenewer:
    """One for each session. `newest` is the time of the newest accepted post at its start."""

    def __init__(self, store: Store, shards: Sequence[int], newest: int) -> None:
        self._store, self._is_leader = store, 0 in shards
        self._retention_s = store.settings.retention_s
        self._interval_s = self._retention_s // _RENEWALS_PER_RETENTION
        self._newest, self._advanced_at_s = newest, time.time()

    def renew_keys(self, newest: int) -> None:
        """Reset the TTLs if `newest` has advanced and a renewal is due. Call this periodically.

        Only the owner of shard 0 writes. Raises `StaleStateError` if the stream has resumed after
        so long that keys which this worker has loaded may have expired.
        """
        if newest == self._newest:
            return
        idle_s = time.time() - self._advanced_at_s
        self._newest, self._advanced_at_s = newest, time.time()
        marker = get_control_key(self._store, "renewed")
        if self._is_leader and not self._store.client.exists(marker):
            self._reset_ttls()
            self._store.run_scripts(ScriptCall("string_set", [marker], ["", self._interval_s]))
        if idle_s > self._retention_s - self._interval_s:
            raise StaleStateError(
                f"the stream was idle for {idle_s:.0f} s, so keys may have expired"
            )

    def _reset_ttls(self) -> None:
        store = self._store
        keys = list(map(store.format_key, ("at-risk", "sick", "case-updates")))
        keys += (format_shard_key(store, "states", shard) for shard in range(SHARD_COUNT))
        store.run_per_key("keys_expire", keys, args=[self._retention_s])
        latest_expired = read_checkpoint(store).watermark - store.settings.visit_history_s
        for kind in ("risk", "history", "cell"):
            found_keys = (store.format_key(kind, name) for name in store.scan_key_suffixes(kind))
            for chunk in batched(found_keys, _KEYS_PER_ROUND_TRIP, strict=False):
                if kind == "cell":  # a member that the history has lost must still expire
                    store.run_per_key("windows_trim", chunk, args=[latest_expired])
                store.run_per_key("keys_expire", chunk, args=[self._retention_s])
