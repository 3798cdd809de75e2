"""Deciding when and how far to score, from the checkpoint and Kafka's end offsets."""

import time

from broadstreet.kafka.consumer import OffsetReader
from broadstreet.schema.partitions import InputPartition
from broadstreet.settings import Settings
from broadstreet.store.checkpoint import Checkpoint
from broadstreet_models.event_time.watermark import UNSET, ScoreTarget, WatermarkTracker
from broadstreet_models.rules import HOUR_S

_CATCH_UP_BACKLOG_RECORDS = 20_000
_CATCH_UP_SCORE_INTERVAL_S = 0.5
_END_OFFSET_MAX_AGE_S = 1


class WatermarkScheduler:
    """Drives a `WatermarkTracker`. `now` is always the time that this worker's shards are at."""

    def __init__(
        self, settings: Settings, offset_reader: OffsetReader, *, follow_wall_clock: bool = False
    ) -> None:
        """With `follow_wall_clock`, the clock of a quiet live feed advances without posts."""
        self._offset_reader, self._follow_wall_clock = offset_reader, follow_wall_clock
        self._tracker = WatermarkTracker[InputPartition](
            settings.idle_seconds, settings.skew_minutes * 60
        )
        self._newest = self.watermark = UNSET
        self._is_all_stored = self._is_live = False
        self._offsets_read_at_s = self._scored_at_s = 0.0
        self.end_offsets: dict[InputPartition, int] = {}
        self.is_recovered = False  # whether Redis is known to hold every fact that the shards need
        self.drained_at: int | None = None  # the sequence number when every partition was idle

    @property
    def is_drained(self) -> bool:
        """Whether every record is stored, and the watermark has reached the newest post."""
        return self._is_all_stored and self.watermark >= self._newest

    @property
    def is_catching_up(self) -> bool:
        """Whether the backlog is so long that scoring is throttled."""
        return self._tracker.backlog > _CATCH_UP_BACKLOG_RECORDS

    async def record_checkpoint(self, checkpoint: Checkpoint, now: int, *, quiet: bool) -> None:
        """Record `checkpoint`. `quiet` says that nothing was stored since the previous one."""
        tracker, partitions = self._tracker, self._offset_reader.partitions
        positions = {partition: checkpoint.get_position(partition) for partition in partitions}
        progress = {each: position.to_progress(each) for each, position in positions.items()}
        self._newest, self._is_live = checkpoint.newest, checkpoint.newest_is_live
        self.watermark = max(self.watermark, checkpoint.watermark)
        tracker.record_progress(time.time(), self._newest, progress)
        is_stale = time.monotonic() > self._offsets_read_at_s + _END_OFFSET_MAX_AGE_S
        if self._newest > min(now, self.watermark) or quiet or is_stale:
            self.end_offsets = await self._offset_reader.read_end_offsets()
            self._offsets_read_at_s = time.monotonic()
            tracker.record_end_offsets(self.end_offsets)
            self.drained_at = checkpoint.sequence_number if tracker.is_drained else None

        is_idle, has_started = self.drained_at == checkpoint.sequence_number, self._newest != UNSET
        is_rereading = any((each.offset or 0) < each.redo_until for each in positions.values())
        # A clock that followed the wall clock is ahead of every post, however many are read.
        is_caught_up = tracker.compute_watermark(now) >= now or (is_idle and has_started)
        self.is_recovered |= is_caught_up and not is_rereading
        # A stream that has not started quarantines its first post until it is known to be idle.
        has_quarantine = any(each.quarantined_from for each in progress.values())
        self._is_all_stored = is_idle and (has_started or not has_quarantine)

    def find_leading_partitions(self, now: int) -> set[InputPartition]:
        """Return the partitions to pause for alignment."""
        if not self.is_recovered:
            return set()
        return self._tracker.find_leading_partitions(min(now, self.watermark))

    async def compute_target(self, now: int) -> ScoreTarget | None:
        """Return the times to score up to, or None to only index the new facts."""
        if not self.is_recovered or self._newest == UNSET:
            return None
        previous = self.watermark
        watermark = max(previous, self._tracker.compute_watermark(previous))
        if self.is_catching_up:
            # These results are outdated within moments, so score seldom, and at full hours.
            if time.monotonic() < self._scored_at_s + _CATCH_UP_SCORE_INTERVAL_S:
                return None
            if (hour := watermark - watermark % HOUR_S) > previous:
                watermark = hour
        self._scored_at_s = time.monotonic()
        if watermark // HOUR_S > previous // HOUR_S:
            await self._offset_reader.check_topics()  # a new partition may hold earlier posts
        self.watermark, clock = watermark, max(now, watermark)
        if self._follow_wall_clock and self._is_live and self.is_drained:
            clock = max(clock, int(time.time()))
        return ScoreTarget(clock, watermark)
