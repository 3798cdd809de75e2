"""Detecting that Redis has lost writes.

A single server loses only its latest writes, positions included, so a worker that reloads after any
lost connection resumes exactly where the state ends. In a cluster one node can fall behind the
others, so the topics are read again whenever a primary restarts, fails over or is flushed.
"""

import hashlib
import logging
import uuid
from typing import Any
from weakref import WeakSet

import redis

from broadstreet.core.errors import UserError
from broadstreet.settings import Settings
from broadstreet.store.checkpoint import SHARD_COUNT, Position, encode_position, read_checkpoint
from broadstreet.store.connection import ScriptCall, Store
from broadstreet.store.errors import RedisUnavailableError, StaleStateError, translate_redis_error
from broadstreet.store.journal import Journal, JournalEntry
from broadstreet.store.shards import format_shard_key

log = logging.getLogger(__name__)

_NO_EVICTION = "noeviction"


def open_worker_store(settings: Settings) -> Store:
    """Return a store that raises where redis-py would silently reconnect.

    Raises `UserError` if the server would evict keys.
    """
    connected: WeakSet[Any] = WeakSet()

    def connect_once(connection: Any) -> None:
        if connection in connected:
            raise redis.ConnectionError("the connection was lost")
        connected.add(connection)
        connection.on_connect()

    store = Store(settings, redis_connect_func=connect_once)
    for memory in _read_info(store, "memory"):
        if memory.get("maxmemory") and memory.get("maxmemory_policy", _NO_EVICTION) != _NO_EVICTION:
            store.close()
            raise UserError(
                f"Redis has maxmemory-policy {memory['maxmemory_policy']}, so it would evict keys "
                "and give wrong risks; set maxmemory-policy to noeviction"
            )
    return store


def check_data_loss(store: Store) -> None:
    """Rewind every partition and raise `StaleStateError` if a node may have lost writes."""
    if not store.is_cluster:
        return
    checkpoint, fingerprint = (
        read_checkpoint(store),
        compute_cluster_fingerprint(store, SHARD_COUNT),
    )
    stored_fingerprint = checkpoint.fields.get(b"nodes")
    if stored_fingerprint == fingerprint:
        return
    fields = {"nodes": fingerprint}
    for partition, position in checkpoint.get_positions().items():
        redo_until = max(position.offset or 0, position.redo_until)
        fields[str(partition)] = encode_position(Position(redo_until=redo_until))
    Journal(store).append(JournalEntry(), before=checkpoint, fields=fields)
    if stored_fingerprint:
        log.warning("A Redis node has changed and may have lost writes; rebuilding from Kafka")
        raise StaleStateError("a Redis Cluster node has restarted, failed over or been flushed")


def compute_cluster_fingerprint(store: Store, shard_count: int) -> bytes:
    """Return a hash of the primaries' run ids, and of a marker in each of `shard_count` shards."""
    keys = [format_shard_key(store, "ledger", shard) for shard in range(shard_count)]
    markers = store.run_scripts(
        *(ScriptCall("shard_marker", [key], [uuid.uuid4().hex]) for key in keys)
    )
    run_ids = sorted(str(node.get("run_id", "")) for node in _read_info(store, "server"))
    if not (run_ids and all(run_ids)):
        raise UserError(
            "this Redis Cluster does not report `run_id` in INFO, which a worker needs to detect "
            "a node that has lost writes; enable INFO (docs/deploy.md), or use a single server"
        )
    return hashlib.sha256(repr((markers, run_ids)).encode()).hexdigest().encode()


def _read_info(store: Store, section: str) -> list[dict[str, Any]]:
    """Return each primary's INFO `section`, or no entry if the command is denied or unknown."""
    targets = {"target_nodes": redis.RedisCluster.PRIMARIES} if store.is_cluster else {}
    try:
        return _split_by_node(store.client.info(section, **targets))
    except redis.ResponseError as error:
        if isinstance(translate_redis_error(store.settings, error), RedisUnavailableError):
            raise
        return []


def _split_by_node(reply: dict[str, Any]) -> list[dict[str, Any]]:
    is_per_node = all(isinstance(value, dict) for value in reply.values())
    return list(reply.values()) if is_per_node else [reply]
