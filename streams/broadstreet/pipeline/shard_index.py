"""Keeping a worker's in-memory `ExposureIndex` consistent with Redis."""

import time
from collections.abc import Iterable, Sequence

import numpy as np

from broadstreet.pipeline.fact_filter import FactFilter
from broadstreet.pipeline.index_updates import apply_follows, load_contacts
from broadstreet.store.checkpoint import SHARD_COUNT, Checkpoint, read_checkpoint
from broadstreet.store.connection import Store
from broadstreet.store.follow_graph import FollowGraph
from broadstreet.store.journal import Journal, JournalEntry, unpack_facts
from broadstreet.store.shard_state import ShardStateStore
from broadstreet.store.windows import WindowStore
from broadstreet_models.arrays import Ints, take_items
from broadstreet_models.digests import compute_digest, compute_digests
from broadstreet_models.event_time.watermark import UNSET
from broadstreet_models.exposure.facts import Facts, States
from broadstreet_models.exposure.index import ExposureIndex
from broadstreet_models.exposure.tables import NEVER
from broadstreet_models.exposure.tombstones import FORGET, WITHDRAWAL, build_scrub_times
from broadstreet_models.rules import HOUR_S

_EVICTION_INTERVAL_S = 12 * HOUR_S  # of stream time
_LABEL_POLL_INTERVAL_S = 0.2  # of wall time


class ShardIndex:
    """Loads the facts that `FactFilter` selects, and then applies the journal's entries to them.

    Ingest stores a visit in its user's history before it appends the journal entry. So when another
    shard's user first reports, their history holds every visit that the filter has dropped.
    """

    def __init__(
        self, store: Store, shards: list[int], states: States, checkpoint: Checkpoint
    ) -> None:
        """Load the index. `states` are the stored states of `shards`.

        The journal after `checkpoint` covers whatever is written during the load.
        """
        self._store, self._journal, self._rules = store, Journal(store), store.settings.rules
        self._windows, self._graph = WindowStore(store), FollowGraph(store)
        self._shards, self._filter = shards, FactFilter(shards)
        self._resume_at = self._read_resume_times(shards, checkpoint)
        self.exposure = ExposureIndex(self._rules, store.settings.curves, self._resume_at)
        self._label_generation = self._graph.read_label_generation()
        self._next_label_poll_s, self._evicted_at = 0.0, UNSET
        self._watermark = checkpoint.watermark  # as of the last eviction
        self._pending_erasures: set[str] = set()
        if shards:
            self.exposure.withdrawals.add(self._journal.read_withdrawals())
            reports = self._windows.read_reports()
            self._add_facts(reports)
            self._load_reporter_visits(reports.user)
            self._load_shards(shards, states)

    def reassign_shards(self, shards: list[int], states: States, checkpoint: Checkpoint) -> None:
        """Own `shards`, and load only those that are new, whose stored states are `states`."""
        added = [shard for shard in shards if shard not in self._shards]
        resume_at = self._read_resume_times(added, checkpoint)
        for shard in set(shards).difference(added):
            resume_at[shard] = max(self._resume_at[shard], self.exposure.now)
        self._shards, self._resume_at, self._windows = shards, resume_at, WindowStore(self._store)
        self._watermark = max(self._watermark, checkpoint.watermark)
        self.exposure.reassign_shards(resume_at, self._watermark)
        self._reset_filter()
        if added:
            self._load_shards(added, states)

    def apply_entries(self, entries: Sequence[JournalEntry]) -> None:
        """Apply the withdrawals, facts and follows of `entries`."""
        exposure = self.exposure
        for entry in entries:
            if entry.withdrawal_users:
                self._apply_withdrawals(entry)
        new_reporters = set[str]().union(*(self._add_entry(each) for each in entries if each.facts))
        linked_users = [user for entry in entries for user in entry.linked_users]
        apply_follows(exposure, self._graph, linked_users)
        if new_reporters:
            self._load_reporter_visits(new_reporters)
            load_contacts(exposure, self._graph, exposure.list_reporters(list(new_reporters)))
        if forgotten := exposure.withdrawals.forgotten:
            # Another worker may have stored a follow just before it read the erasure.
            self._pending_erasures.update(
                user for user in linked_users if compute_digest(user) in forgotten
            )

    def refresh_labels(self) -> None:
        """Reload every reporter's contacts if the friends job has published new labels."""
        if time.monotonic() >= self._next_label_poll_s:
            self._next_label_poll_s = time.monotonic() + _LABEL_POLL_INTERVAL_S
            if self._label_generation != (generation := self._graph.read_label_generation()):
                self._label_generation = generation
                load_contacts(self.exposure, self._graph, self.exposure.list_reporters())

    def evict_expired(self, clock: int) -> None:
        """Evict the facts that have expired at `clock`, from the index and from Redis."""
        if clock >= self._evicted_at + _EVICTION_INTERVAL_S or self.exposure.needs_compaction:
            # Posts may still arrive anywhere after the watermark, however late the clock is.
            self._watermark = min(clock, read_checkpoint(self._store).watermark)
            self.exposure.expire(self._watermark)
            self.exposure.withdrawals.replace(self._journal.read_withdrawals())
            self._reset_filter()
            self._windows.trim_shards(self._shards, self._watermark)
            self._evicted_at = clock

    def pop_pending_erasures(self) -> set[str]:
        """Return the forgotten users found since the last call, whose keys may still exist."""
        users, self._pending_erasures = self._pending_erasures, set()
        return users

    @property
    def _oldest_visit_time(self) -> int:
        return max(0, self._watermark - self._rules.visit_retention_s)

    def _add_entry(self, entry: JournalEntry) -> set[str]:
        """Add the needed facts of `entry`, and return the users whose first report they hold."""
        facts, digests = unpack_facts(entry.facts), np.frombuffer(entry.user_digests, "<i8")
        is_needed = self._filter.find_needed(facts, digests)
        facts, digests = facts.select(is_needed), digests[is_needed]
        rows = np.flatnonzero(~facts.is_visit)
        rows = rows[np.unique(digests[rows], return_index=True)[1]]
        if reporters := set(take_items(facts.user, rows)):
            reporters.difference_update(self.exposure.list_reporters(list(reporters)))
        if facts.user:
            self._add_facts(facts, digests)
        return reporters

    def _read_resume_times(self, shards: list[int], checkpoint: Checkpoint) -> list[int]:
        """Return the time that each of `shards` has reached, and NEVER for every other shard."""
        state_store, resume_at = ShardStateStore(self._store), [NEVER] * SHARD_COUNT
        for shard in shards:
            committed_time = state_store.read_committed_time(shard)
            resume_at[shard] = max(checkpoint.get_scored_time(shard), committed_time)
        return resume_at

    def _load_shards(self, shards: list[int], states: States) -> None:
        self.exposure.restore(states.user, states.state)
        for visits in self._windows.scan_shard_visits(shards, self._oldest_visit_time):
            self._add_facts(visits)
        load_contacts(self.exposure, self._graph, self.exposure.list_reporters())
        self._pending_erasures.update(self._journal.read_pending_erasures())

    def _load_reporter_visits(self, reporters: Iterable[str]) -> None:
        if users := self._filter.track_reporters(reporters):
            self._add_facts(self._windows.read_user_visits(users, self._oldest_visit_time))

    def _reset_filter(self) -> None:
        """Track only the users with a report in the index, which holds all of their visits."""
        self._filter = FactFilter(self._shards)
        self._filter.track_reporters(self.exposure.list_reporters())

    def _add_facts(self, facts: Facts, digests: Ints | None = None) -> None:
        """Add `facts` to the index, and remove those that are withdrawn from Redis."""
        self._windows.remove_facts(self.exposure.add(facts, digests))
        if extensions := self.exposure.scrub_extensions:
            # Through the journal, every worker withdraws the visits before a raised scrub time.
            users = list(extensions)
            user_digests = compute_digests(users)
            rows = build_scrub_times(user_digests, np.array(list(extensions.values())))
            self._journal.append(JournalEntry(withdrawal_users=users, withdrawals=rows.tobytes()))
            extensions.clear()

    def _apply_withdrawals(self, entry: JournalEntry) -> None:
        withdrawals = np.frombuffer(entry.withdrawals, WITHDRAWAL)
        self.exposure.withdrawals.add(withdrawals)
        self._windows.remove_facts(self.exposure.withdraw(entry.withdrawal_users))
        rows = np.flatnonzero(withdrawals["kind"] == FORGET).tolist()
        self._pending_erasures.update(map(entry.withdrawal_users.__getitem__, rows))
