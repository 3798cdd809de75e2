"""The score stage: advances the clock over the indexed facts, and returns the changes of risk."""

from collections.abc import Sequence
from typing import NamedTuple

from broadstreet.pipeline.daily_snapshot import DailySnapshotter
from broadstreet.pipeline.shard_index import ShardIndex
from broadstreet.store.census import migrate_census
from broadstreet.store.checkpoint import read_checkpoint, write_watermark
from broadstreet.store.connection import Store
from broadstreet.store.journal import JournalEntry
from broadstreet_models.event_time.watermark import UNSET, ScoreTarget
from broadstreet_models.exposure.facts import States, join_states

_MAX_CHANGES_PER_STEP = 120_000  # however often a user changes in one, their keys are written once


class ScoreResult(NamedTuple):
    """The output of `Scorer.score_step`."""

    changes: States
    scored_time: int  # the stream time
    sequence_number: int  # of the last journal entry that was applied
    pending_erasures: set[str]  # forgotten users whose keys may still exist
    is_scored: bool  # whether `changes` bring the states up to date as of `scored_time`


class Scorer:
    """Scores the users of its leased shards. It blocks, so run it in a thread.

    After any error, discard it: the next one loads its index from Redis.
    """

    def __init__(self, store: Store, shards: list[int], states: States) -> None:
        """`states` are the stored states of `shards`. Only a difference from them is a change."""
        self._store, self._shards = store, shards
        checkpoint = read_checkpoint(store)
        self.sequence_number, self._clock = checkpoint.sequence_number, checkpoint.clock
        if 0 in shards:
            migrate_census(store)
        self._index = ShardIndex(store, shards, states, checkpoint)
        self._watermark = checkpoint.get_watermark(shards, self._index.exposure.now)
        self._stored_watermark = UNSET

    @property
    def now(self) -> int:
        """The time that these shards have reached. The clock is the minimum over all shards."""
        return self._index.exposure.now if self._shards else self._clock

    def reassign_shards(self, shards: list[int], added_states: States) -> None:
        """Own `shards` from now on. `added_states` are the stored states of the new ones only.

        Every earlier result must have been published. The index is kept if any shard is.
        """
        checkpoint, added = read_checkpoint(self._store), set(shards).difference(self._shards)
        if 0 in added:
            migrate_census(self._store)
        if len(added) < len(shards):
            self._index.reassign_shards(shards, added_states, checkpoint)
            limit = min(self._watermark, self._index.exposure.now)
        else:
            self._index = ShardIndex(self._store, shards, added_states, checkpoint)
            limit = self._index.exposure.now
        self._shards, self._stored_watermark = shards, UNSET
        self._watermark = checkpoint.get_watermark(added, limit)

    def score_step(
        self, entries: Sequence[JournalEntry], target: ScoreTarget | int | None, clock: int
    ) -> ScoreResult:
        """Apply the journal's next `entries`, and advance towards `target` if there is one.

        An integer `target` moves the clock only. The step ends early after many changes: repeat
        it until `has_reached`. `clock` is the time up to which every worker has published.
        """
        if isinstance(target, int):
            target = ScoreTarget(target, self._watermark)
        self.sequence_number += len(entries)
        self._clock, index, parts = clock, self._index, []
        if self._shards:
            index.evict_expired(clock)
            if entries:
                index.apply_entries(entries)
            index.refresh_labels()
            if target is not None:
                parts = self._advance(target)
        changes = join_states(parts).exclude_users(index.exposure.withdrawals.forgotten)
        erasures = index.pop_pending_erasures()
        return ScoreResult(changes, self.now, self.sequence_number, erasures, target is not None)

    def has_reached(self, target: ScoreTarget | None) -> bool:
        """Return whether `score_step` has nothing left to do for `target`."""
        if target is None or not self._shards:
            return True
        return self.now == target.clock and self._watermark >= target.watermark

    def _advance(self, target: ScoreTarget) -> list[States]:
        """Move towards `target`, with a snapshot at each midnight that the watermark passes."""
        exposure, change_count = self._index.exposure, 0
        snapshotter = DailySnapshotter(exposure, target.watermark, self._watermark)
        parts: list[States] = []
        while change_count < _MAX_CHANGES_PER_STEP and not (parts and self.has_reached(target)):
            midnight = snapshotter.next_midnight
            stop = midnight if midnight <= target.watermark else target.clock
            parts.append(exposure.advance(max(exposure.now, stop)))
            change_count += len(parts[-1].user)
            self._watermark = max(self._watermark, min(exposure.now, midnight, target.watermark))
            snapshotter.take_snapshot(self._watermark)
        snapshotter.save_snapshots(self._store, self._shards)
        if self._watermark != self._stored_watermark:
            write_watermark(self._store, self._shards, self._watermark)
            self._stored_watermark = self._watermark
        return parts
