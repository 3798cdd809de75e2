"""A session's periodic work. `topology` puts each method on a timer."""

from broadstreet.areas import AreaAggregator
from broadstreet.core.concurrency import run_in_thread
from broadstreet.pipeline.area_job import AreaJob
from broadstreet.pipeline.forecast_job import ForecastJob
from broadstreet.schema.partitions import InputPartition
from broadstreet.store import data_loss_detection
from broadstreet.store.area_counts import AreaStore
from broadstreet.store.checkpoint import read_counts
from broadstreet.store.expiry import ExpiryRenewer
from broadstreet.worker import process_tuning
from broadstreet.worker.assignment import Assignment
from broadstreet.worker.context import SessionContext
from broadstreet.worker.stages import SessionProgress
from broadstreet.worker.watermark_scheduler import WatermarkScheduler
from broadstreet_models.event_time.watermark import UNSET

_AREA_SHARD = 1  # its owner counts the areas; that of shard 0 makes the forecasts


class Maintenance:
    def __init__(
        self,
        context: SessionContext,
        assignment: Assignment,
        aggregator: AreaAggregator,
        scheduler: WatermarkScheduler,
        progress: SessionProgress,
        forecast_job: ForecastJob,
    ) -> None:
        store, _, kafka, _, health = context
        self._store, self._consumer, self._assignment = store, kafka.consumer, assignment
        self._scheduler, self._progress, self._health = scheduler, progress, health
        self._renewer = ExpiryRenewer(store, assignment.shards, progress.checkpoint.newest)
        self._committed_offsets: dict[InputPartition, int] = {}
        self._has_backlog, self._sequence_number = False, 0
        self.area_job = AreaJob(aggregator, kafka.producer, self._get_area_position)
        self.forecast_job = forecast_job

    async def detect_data_loss(self) -> None:
        await run_in_thread(data_loss_detection.check_data_loss, self._store)

    async def renew_keys(self) -> None:
        await run_in_thread(self._renewer.renew_keys, self._progress.checkpoint.newest)

    async def update_metrics(self) -> None:
        self._health.lag = self._progress.checkpoint.compute_lag(self._scheduler.end_offsets)
        sums = await run_in_thread(AreaStore(self._store).read_sums)
        self._health.update_counters(await run_in_thread(read_counts, self._store), sums)

    async def commit_offsets(self) -> None:
        """Copy the stored offsets to the consumer group, for lag monitors."""
        offsets = {
            partition: offset
            for partition in self._assignment.partitions
            if (offset := self._progress.checkpoint.get_position(partition).offset) is not None
        }
        if offsets != self._committed_offsets:
            await self._consumer.commit_offsets(offsets)
            self._committed_offsets = offsets

    async def count_areas(self) -> None:
        await self.area_job.poll(has_backlog=self._scheduler.is_catching_up)

    async def release_memory(self) -> None:
        """Return freed memory to the operating system, unless that could delay a live post."""
        had_backlog, self._has_backlog = self._has_backlog, self._scheduler.is_catching_up
        previous, self._sequence_number = self._sequence_number, self._progress.sequence_number
        is_quiet = previous == self._sequence_number
        if had_backlog or self._has_backlog or is_quiet:
            await run_in_thread(process_tuning.release_memory, collect=is_quiet)

    def _get_area_position(self) -> tuple[int, int] | None:
        checkpoint = self._progress.checkpoint
        now = min(self._progress.clock, self._scheduler.watermark)
        ready = (
            self._scheduler.is_recovered and now != UNSET and _AREA_SHARD in self._assignment.shards
        )
        return (now, checkpoint.sequence_number) if ready else None
