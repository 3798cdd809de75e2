"""Loading the stages of an assignment from Redis."""

import gc
import logging
from collections.abc import Mapping

from broadstreet.areas import AreaAggregator
from broadstreet.core.concurrency import run_in_thread
from broadstreet.pipeline.eraser import Eraser
from broadstreet.pipeline.event_publisher import EventPublisher
from broadstreet.pipeline.forecast_job import ForecastJob
from broadstreet.pipeline.ingester import Ingester
from broadstreet.pipeline.scorer import Scorer
from broadstreet.schema.partitions import InputPartition
from broadstreet.store import data_loss_detection
from broadstreet.store.checkpoint import read_checkpoint
from broadstreet.store.journal import Journal
from broadstreet.worker import stages
from broadstreet.worker.assignment import Assignment
from broadstreet.worker.context import SessionContext
from broadstreet.worker.maintenance import Maintenance
from broadstreet.worker.positions import match_topic_ids
from broadstreet.worker.watermark_scheduler import WatermarkScheduler
from broadstreet_models.exposure.facts import join_states

log = logging.getLogger(__name__)


class StageLoader:
    """Holds a session's scorer, which lasts across assignments, and builds the other stages.

    The constructor blocks, and needs a claimed lease, which retains the journal from then on.
    """

    def __init__(self, context: SessionContext) -> None:
        self._context, store = context, context.store
        gc.collect()  # the last session's index, which Faust's reference cycles hold
        data_loss_detection.check_data_loss(store)
        checkpoint = read_checkpoint(store)
        self._scorer = Scorer(store, [], join_states([]))
        self._progress = stages.SessionProgress(checkpoint, self._scorer)

    async def retain_shards(self, shards: list[int]) -> None:
        """Drop all but `shards` from the index."""
        await run_in_thread(self._scorer.reassign_shards, shards, join_states([]))

    async def load_stages(
        self, assignment: Assignment, added_shards: list[int], *, follow_wall_clock: bool
    ) -> tuple[stages.Stages, Maintenance]:
        """Add `added_shards` to the index, and seek to the stored offsets of `assignment`."""
        gc.collect()  # the previous assignment's stages
        store, lease, (consumer, offset_reader, producer), resources, health = self._context
        (partitions, shards), progress = assignment, self._progress
        await run_in_thread(match_topic_ids, store, offset_reader.topics, partitions)
        checkpoint = await run_in_thread(read_checkpoint, store)
        positions = {partition: checkpoint.get_position(partition) for partition in partitions}

        aggregator = AreaAggregator(store.settings, store)
        ingester = Ingester(store, producer, resources, aggregator, positions)
        start_offsets = await offset_reader.read_start_offsets()
        await _skip_deleted_records(ingester, start_offsets, await offset_reader.read_end_offsets())

        eraser = Eraser(store, producer, shards)
        publisher = EventPublisher(store, lease, producer, shards)
        await publisher.prepare_recovery(positions, start_offsets)
        await eraser.recover_erasures()
        if added_shards:
            states = await run_in_thread(publisher.recover_shards, added_shards)
            await run_in_thread(self._scorer.reassign_shards, shards, states)
        progress.set_scored(progress.checkpoint, self._scorer)

        consumer.seek(
            {each: ingester.positions[each].offset or start_offsets[each] for each in partitions}
        )
        consumer.pause_partitions(())
        scheduler = WatermarkScheduler(
            store.settings, offset_reader, follow_wall_clock=follow_wall_clock
        )
        forecast_job = ForecastJob(
            store, producer, resources.on_forecast, is_enabled=0 in assignment.shards
        )
        return stages.Stages(
            stages.FetchStage(consumer, offset_reader, progress),
            stages.DecodeStage(resources.decoder, progress),
            stages.IngestStage(ingester, progress, health),
            stages.ScheduleStage(Journal(store), scheduler, consumer, progress),
            stages.ScoreStage(self._scorer, progress),
            stages.EraseStage(eraser),
            stages.PublishStage(publisher, progress, health),
        ), Maintenance(self._context, assignment, aggregator, scheduler, progress, forecast_job)


async def _skip_deleted_records(
    ingester: Ingester,
    start_offsets: Mapping[InputPartition, int],
    end_offsets: Mapping[InputPartition, int],
) -> None:
    """Move each position that its partition no longer holds to the start, and report the gap."""
    for partition, position in list(ingester.positions.items()):
        start, end = start_offsets[partition], end_offsets[partition]
        if position.offset is not None and not start <= position.offset <= end:
            detail = f"the partition now holds offsets {start} to {end}"
            log.error(
                "Records of %s from offset %d are lost: %s", partition, position.offset, detail
            )
            await run_in_thread(ingester.skip_deleted_records, partition, start, detail)
