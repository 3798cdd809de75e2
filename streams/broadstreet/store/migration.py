"""Upgrading the stored state from format 1, which had 16 shards and no visit history.

The format number changes first, so that older workers refuse the state, and the setup field
`migrating` is deleted last. Every step is idempotent, so a killed migration is run again.
"""

import asyncio
import logging
from collections.abc import Collection
from contextlib import closing
from itertools import batched, chain

import numpy as np

from broadstreet.core.concurrency import run_in_thread, run_until_first_completes
from broadstreet.settings import Settings
from broadstreet.store.checkpoint import SHARD_COUNT, get_control_key, read_checkpoint
from broadstreet.store.connection import KEYS_PER_CALL, RedisValue, ScriptCall, Store
from broadstreet.store.data_loss_detection import compute_cluster_fingerprint
from broadstreet.store.errors import StaleStateError
from broadstreet.store.journal import Journal
from broadstreet.store.lease import Lease
from broadstreet.store.shard_state import ShardStateStore, encode_outbox
from broadstreet.store.shards import compute_shard, format_shard_key
from broadstreet.store.state_format import FORMAT, needs_migration
from broadstreet.store.windows import WindowStore, split_withdrawn
from broadstreet_models.digests import compute_digests

log = logging.getLogger(__name__)

_FORMAT_1_SHARD_COUNT = 16


def migrate_state(settings: Settings) -> None:
    """Convert the state to `FORMAT` if necessary. Call it from a thread with no event loop.

    Raises `StaleStateError`, to be retried, while an older worker or another migration is live.
    """
    with closing(Store(settings)) as store:
        lease, partitions = Lease(store), read_checkpoint(store).get_positions()
        if not lease.claim([*map(str, partitions), *(f"shard:{n}" for n in range(SHARD_COUNT))]):
            raise StaleStateError(
                f"the state must be migrated to format {FORMAT}; waiting for every older worker "
                "to be stopped, or for another worker's migration"
            )
        try:
            if needs_migration(store):
                migrating = run_in_thread(_migrate_format_1, store)
                asyncio.run(run_until_first_completes(migrating, lease.keep_alive()))
        finally:
            lease.release()


def copy_windows_to_history(store: Store, shards: Collection[int]) -> None:
    """Add the cells' visits of the users in `shards` to the history, and remove withdrawn ones."""
    windows, withdrawals = WindowStore(store), Journal(store).read_withdrawals()
    for chunk in windows.scan_cell_visits():
        withdrawn, visits = split_withdrawn(chunk, withdrawals)
        windows.remove_facts(withdrawn)
        digests = compute_digests(visits.user)
        is_selected = np.isin(digests % SHARD_COUNT, list(shards))
        calls = windows.history.build_add_calls(visits.select(is_selected), digests[is_selected])
        store.run_scripts(*calls)


def _migrate_format_1(store: Store) -> None:
    log.info("Migrating the stored state to format %s", FORMAT)
    setup_key = get_control_key(store, "setup")
    _set_fields(store, setup_key, "format", FORMAT, "migrating", "")
    copy_windows_to_history(store, range(SHARD_COUNT))
    for shard in range(_FORMAT_1_SHARD_COUNT, SHARD_COUNT):
        _split_shard(store, shard % _FORMAT_1_SHARD_COUNT, shard)
    if store.is_cluster:
        _convert_cluster_fingerprint(store)
    store.run_scripts(ScriptCall("entries_drop", [setup_key], ["HDEL", "migrating"]))


def _split_shard(store: Store, source: int, target: int) -> None:
    """Move to shard `target` what shard `source` holds of its users. Copy first, then delete."""
    ttl_s = store.settings.retention_s
    for name in ("states", "cleared"):
        source_key, target_key = (format_shard_key(store, name, n) for n in (source, target))
        entries = store.client.hscan_iter(source_key, count=KEYS_PER_CALL)
        moving = [
            (user, state) for user, state in entries if compute_shard(user.decode()) == target
        ]
        for chunk in batched(moving, KEYS_PER_CALL, strict=False):
            store.run_scripts(ScriptCall("hash_set", [target_key], [ttl_s, *chain(*chunk)]))
            store.run_scripts(ScriptCall("entries_drop", [source_key], ["HDEL", *dict(chunk)]))

    outbox = ShardStateStore(store).read_outboxes([source])
    if (is_moving := outbox.digest % SHARD_COUNT == target).any():
        for shard, is_selected in (target, is_moving), (source, ~is_moving):
            key = format_shard_key(store, "outbox", shard)
            store.run_scripts(
                ScriptCall("string_set", [key], [encode_outbox(outbox.select(is_selected)), ttl_s])
            )

    ledger = store.client.hgetall(format_shard_key(store, "ledger", source))
    ledger.pop(b"mark", None)
    _set_fields(store, format_shard_key(store, "ledger", target), *chain(*ledger.items()))
    scored_time = read_checkpoint(store).get_scored_time(source)
    _set_fields(store, get_control_key(store, "progress"), f"scored:{target}", scored_time)


def _convert_cluster_fingerprint(store: Store) -> None:
    """Keep the new shards from looking like data loss, unless the old ones show it."""
    stored = read_checkpoint(store).fields.get(b"nodes")
    fingerprint = compute_cluster_fingerprint(store, SHARD_COUNT)
    if stored == compute_cluster_fingerprint(store, _FORMAT_1_SHARD_COUNT):
        _set_fields(store, get_control_key(store, "progress"), "nodes", fingerprint)


def _set_fields(store: Store, key: str, *fields_and_values: RedisValue) -> None:
    store.run_scripts(ScriptCall("hash_set_persistent", [key], fields_and_values))
