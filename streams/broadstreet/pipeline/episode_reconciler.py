"""Detecting a rebuild from Kafka, and clearing the episodes that it cannot reproduce."""

import logging
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from broadstreet.core.concurrency import run_in_thread
from broadstreet.core.timestamps import parse_time
from broadstreet.kafka.tail import tail_topic
from broadstreet.schema.partitions import InputPartition
from broadstreet.store.checkpoint import Position
from broadstreet.store.connection import Store
from broadstreet.store.journal import Journal
from broadstreet.store.rebuild_record import RebuildRecord
from broadstreet.store.shard_state import ShardStateStore
from broadstreet.store.shards import compute_shard
from broadstreet_models.exposure.facts import CLEARED, States
from broadstreet_models.risk import NONE

log = logging.getLogger(__name__)

_ORPHAN_EPISODE = -1  # no scorer uses this episode number, so the alert ids cannot collide


class _Alert(msgspec.Struct, gc=False):
    user: str
    as_of: str
    kind: str


_decode_alert = msgspec.json.Decoder(_Alert).decode


class EpisodeReconciler:
    """Finds the episodes that are open on the alerts topic but not in the rebuilt states.

    Subscribers would otherwise wait for ever for their `cleared` alerts.
    """

    def __init__(self, store: Store, shards: Sequence[int]) -> None:
        self._store, self._shards, self._record = store, shards, RebuildRecord(store)
        self._unreconciled_shards: list[int] = []
        self._raised_at: dict[str, int] = {}  # the `as_of` of each open episode's latest alert

    @property
    def is_rebuilding(self) -> bool:
        """Whether Redis may have lost state of the shards. Valid after `load_episodes`."""
        return bool(self._unreconciled_shards)

    async def load_episodes(
        self,
        positions: Mapping[InputPartition, Position],
        start_offsets: Mapping[InputPartition, int],
    ) -> None:
        """Record a rebuild if `positions` show one, and read the open episodes if one is under way.

        `positions` are those of the owned partitions, as stored before the session changes any.
        """
        missing = {
            partition: count
            for partition, position in positions.items()
            if (count := start_offsets[partition] - (position.offset or 0)) > 0
        }
        if follows := {each: count for each, count in missing.items() if each.topic == "follows"}:
            log.warning("%d follow records expired unread; feed them again", sum(follows.values()))
            await run_in_thread(self._record.record_missing_follows, follows)
        if missing or any(position.offset is None for position in positions.values()):
            await run_in_thread(self._record.mark_unreconciled)
        self._unreconciled_shards = await run_in_thread(
            self._record.filter_unreconciled, self._shards
        )
        if self._unreconciled_shards:
            self._raised_at = await self._read_open_episodes()

    def observe_alerts(self, alerts: States) -> None:
        """Stop tracking the episodes that the published `alerts` supersede."""
        if self._raised_at:
            for user, as_of in zip(alerts.user, alerts.state["as_of"].tolist(), strict=True):
                if as_of >= self._raised_at.get(user, as_of + 1):
                    del self._raised_at[user]

    def find_orphans(self, now: int) -> States | None:
        """Return a `cleared` change for each episode raised by `now` that the stored states lack.

        The states must be scored up to `now`. Publish the result, and then call `acknowledge`.
        """
        due = [user for user, as_of in self._raised_at.items() if as_of <= now]
        if not due:
            return None
        for user in due:
            del self._raised_at[user]
        forgotten = set(Journal(self._store).read_forgotten_digests())
        states = ShardStateStore(self._store).read_user_states(due).exclude_users(forgotten)
        orphans = states.take(np.flatnonzero(states.state["peak"] == NONE))
        orphans.state["as_of"], orphans.state["alert"] = now, CLEARED
        orphans.state["episode"] = _ORPHAN_EPISODE
        return orphans

    def acknowledge(self) -> None:
        """Mark the shards as reconciled once every open episode has been compared."""
        if self._unreconciled_shards and not self._raised_at:
            self._record.mark_reconciled(self._unreconciled_shards)
            self._unreconciled_shards = []

    async def _read_open_episodes(self) -> dict[str, int]:
        latest: dict[str, _Alert] = {}
        async for values in tail_topic(self._store.settings, "alerts", follow=False):
            for alert in map(_decode_alert, values):
                # A rebuild publishes history again, so offset order is not time order.
                if alert.as_of >= latest.get(alert.user, alert).as_of:
                    latest[alert.user] = alert
        return {
            user: parse_time(alert.as_of)
            for user, alert in latest.items()
            if alert.kind == "raised" and compute_shard(user) in self._unreconciled_shards
        }
