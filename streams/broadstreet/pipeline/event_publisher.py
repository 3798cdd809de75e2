"""The stage that stores a scorer's changes and publishes them, through the outboxes."""

import time
from collections import deque
from collections.abc import Callable, Mapping

import numpy as np

from broadstreet.kafka.producer import BatchProducer
from broadstreet.pipeline.episode_reconciler import EpisodeReconciler
from broadstreet.pipeline.scorer import ScoreResult
from broadstreet.schema.event_encoder import EventEncoder, convert_to_alerts
from broadstreet.schema.partitions import InputPartition
from broadstreet.store.checkpoint import Position, read_checkpoint
from broadstreet.store.connection import Store
from broadstreet.store.journal import Journal
from broadstreet.store.lease import Lease
from broadstreet.store.risk_view import RiskView, find_published_users, remove_risk_keys
from broadstreet.store.shard_state import ShardStateStore
from broadstreet.store.shards import compute_shard
from broadstreet_models.arrays import take_items
from broadstreet_models.event_time.watermark import UNSET
from broadstreet_models.exposure.facts import NO_ALERT, States, is_default_state, join_states

_EVENTS_PER_SEND = 12_000
_MAX_SENDS_IN_FLIGHT = 2
_ACKNOWLEDGE_INTERVAL_S = 0.2


class EventPublisher:
    """Publishes the results of the leased `shards`, in order. Its plain methods block.

    After any error, discard it: the next one repeats the outboxes.
    """

    def __init__(
        self, store: Store, lease: Lease, producer: BatchProducer, shards: list[int]
    ) -> None:
        self._store, self._lease, self._producer, self._shards = store, lease, producer, shards
        self._encoder = EventEncoder(store.settings.rules, store.settings.curves)
        self._state_store, self._view = ShardStateStore(store), RiskView(store, self._encoder)
        self._reconciler = EpisodeReconciler(store, shards)
        self._acknowledged_time = self._written_clock = UNSET
        self._next_acknowledgement_s = 0.0
        self.clock = UNSET  # the stream time up to which every worker has published

    async def prepare_recovery(
        self,
        positions: Mapping[InputPartition, Position],
        start_offsets: Mapping[InputPartition, int],
    ) -> None:
        """Read the open episodes from Kafka if Redis has lost them. Await this first.

        `positions` are the owned partitions' stored positions.
        """
        await self._reconciler.load_episodes(positions, start_offsets)

    def recover_shards(self, shards: list[int] | None = None) -> States:
        """Complete the previous owner's publication of `shards`, and return their stored states.

        The default is every owned shard.
        """
        shards = self._shards if shards is None else shards
        self.clock = read_checkpoint(self._store).clock
        stored = join_states([self._state_store.read_states(shard) for shard in shards])
        if shards:
            forgotten = set(Journal(self._store).read_forgotten_digests())
            unsent = self._state_store.read_outboxes(shards)
            states = stored.select(~is_default_state(stored.state)).exclude_users(forgotten)
            states.state["reranked"] = True  # the curves may have changed
            self._remove_stale_keys(shards, unsent.user, states.user)
            self._view.write_states(states, self._encoder.encode_events(states))
            self._produce_changes(unsent.exclude_users(forgotten))
            self._state_store.clear_outboxes(shards)
        return stored

    def publish_result(self, result: ScoreResult) -> None:
        """Commit the changes of `result`, write their keys, produce them, and acknowledge."""
        if result.changes.user:
            latest, rows = result.changes.select_latest()
            shards = self._state_store.commit_changes(result.changes, latest, result.scored_time)
            events = self._encoder.encode_events(result.changes)
            # The keys come first, so that an alert's subscriber finds them.
            self._view.write_states(latest, take_items(events, rows))
            self._produce_changes(result.changes, events)
            self._state_store.clear_outboxes(shards)
        if result.is_scored:
            if orphans := self._reconciler.find_orphans(result.scored_time):
                self._produce_changes(orphans)
            self._reconciler.acknowledge()
        self._acknowledge_result(result)

    def _remove_stale_keys(
        self, shards: list[int], unsent_users: list[str], current_users: list[str]
    ) -> None:
        """Delete the risk keys of users with no state. Only a rebuild needs a keyspace scan."""
        users = set(unsent_users)
        if self._reconciler.is_rebuilding:
            published = find_published_users(self._store)
            users.update(user for user in published if compute_shard(user) in shards)
        remove_risk_keys(self._store, list(users.difference(current_users)))

    def _produce_changes(self, changes: States, events: list[bytes] | None = None) -> None:
        """Produce the alerts and `events` of `changes`, and wait for Kafka to confirm them."""
        confirmations: deque[Callable[[], None]] = deque()
        events = events or self._encoder.encode_events(changes)
        alert_rows = np.flatnonzero(changes.state["alert"] != NO_ALERT)
        alerted = changes.take(alert_rows)
        self._reconciler.observe_alerts(alerted)
        alerts = convert_to_alerts(take_items(events, alert_rows), alerted.state["alert"])
        for topic, states, values in ("alerts", alerted, alerts), ("risk", changes, events):
            for start in range(0, len(values), _EVENTS_PER_SEND):
                rows = slice(start, start + _EVENTS_PER_SEND)
                keys = list(map(str.encode, states.user[rows]))
                self._lease.check_validity()
                confirmations.append(
                    self._producer.send_records(topic, values[rows], keys, states.digest[rows])
                )
                if len(confirmations) > _MAX_SENDS_IN_FLIGHT:
                    confirmations.popleft()()
        for wait_for_confirmation in confirmations:
            wait_for_confirmation()

    def _acknowledge_result(self, result: ScoreResult) -> None:
        is_due = time.monotonic() > self._next_acknowledgement_s
        if is_due or result.scored_time > self._acknowledged_time:
            self.clock = self._written_clock = self._lease.acknowledge_progress(
                result.sequence_number, self._shards, result.scored_time, self._written_clock
            )
            self._acknowledged_time = result.scored_time
            self._next_acknowledgement_s = time.monotonic() + _ACKNOWLEDGE_INTERVAL_S
