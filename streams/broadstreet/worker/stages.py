"""The stages that `topology` connects, and the messages between them.

Each stage adapts one blocking object to the event loop. Data flows forward through channels, and
progress flows back through `SessionProgress`.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from functools import partial
from typing import NamedTuple

from broadstreet.core.concurrency import run_in_thread
from broadstreet.decoding.decoder import Decoder
from broadstreet.kafka.consumer import OffsetReader
from broadstreet.kafka.consumer_group import POLL_MS, FetchedBatch, GroupConsumer
from broadstreet.pipeline.batch_decoder import BatchBuilder, InputBatch
from broadstreet.pipeline.eraser import Eraser
from broadstreet.pipeline.event_publisher import EventPublisher
from broadstreet.pipeline.ingester import Ingester
from broadstreet.pipeline.scorer import Scorer, ScoreResult
from broadstreet.schema.partitions import InputPartition
from broadstreet.store.checkpoint import Checkpoint
from broadstreet.store.errors import StaleStateError
from broadstreet.store.journal import Journal, JournalEntry
from broadstreet.worker.health import Health
from broadstreet.worker.watermark_scheduler import WatermarkScheduler
from broadstreet_models.event_time.watermark import ScoreTarget

_MIN_BATCH_LIMIT, _MAX_BATCH_LIMIT = 500, 20_000  # records
_MAX_SMALL_BATCH_RECORDS = 5_000
_MAX_INGEST_S = 3.0  # for one batch, which delays probes, shutdown and rebalances
_REFETCH_TIMEOUT_MS = 10
_MAX_UNSCORED_BATCHES = 4  # how far ingestion of large batches may run ahead of scoring
_JOURNAL_TIMEOUT_S = 0.1
_TOPIC_CHECK_MAX_AGE_S = 0.2  # less than it takes to delete, create and fill a topic


class FetchResult(NamedTuple):
    raw_batches: list[FetchedBatch]
    offsets: dict[InputPartition, int]  # of the next record to read, in each owned partition
    ends_batch: bool
    ends_small_batch: bool


class ScoreRequest(NamedTuple):
    checkpoint: Checkpoint
    entries: list[JournalEntry]  # of the journal, up to `checkpoint`
    target: ScoreTarget | None  # None only indexes the entries


class ScoreStep(NamedTuple):
    result: ScoreResult
    arrival_times_s: list[float]  # of the batches that this step completes


class SessionProgress:
    """How far the later stages have got. One stage writes each attribute."""

    def __init__(self, checkpoint: Checkpoint, scorer: Scorer) -> None:
        self.checkpoint = checkpoint  # score: the last one that it has completed
        self.sequence_number = scorer.sequence_number  # score: of its last journal entry
        self.scored_time = scorer.now  # score: the stream time of this worker's shards
        self.clock = checkpoint.clock  # publish: the time up to which all workers have published
        self.drained_at: int | None = None  # schedule: see `InputBatch`
        # ingest: the number of records in a full batch
        self.batch_limit = min(_MAX_SMALL_BATCH_RECORDS, _MAX_BATCH_LIMIT)
        self._scored = asyncio.Event()
        # ingest: clear while it computes a large batch. The stages that wait for this then use the
        # GIL while Redis stores that batch. Otherwise all would compute at once, and all wait.
        self.may_compute = asyncio.Event()
        self.may_compute.set()

    def set_scored(self, checkpoint: Checkpoint, scorer: Scorer) -> None:
        self.checkpoint = checkpoint
        self.sequence_number, self.scored_time = scorer.sequence_number, scorer.now
        self._scored.set()

    def update_batch_limit(self, record_count: int, ingest_s: float) -> None:
        """Adapt to the last batch. A post that the sentence model reads costs 100 other posts."""
        limit = 2 * self.batch_limit
        if ingest_s > _MAX_INGEST_S / 2:
            limit = min(limit, int(record_count * _MAX_INGEST_S / ingest_s))
        self.batch_limit = min(max(limit, _MIN_BATCH_LIMIT), _MAX_BATCH_LIMIT)

    async def wait_until_scored(self, sequence_number: int) -> None:
        while self.sequence_number < sequence_number:
            self._scored.clear()
            await self._scored.wait()


class FetchStage:
    """A batch is full while there is a backlog, and as small as one post when there is none."""

    def __init__(
        self, consumer: GroupConsumer, offset_reader: OffsetReader, progress: SessionProgress
    ) -> None:
        self._consumer, self._offset_reader, self._progress = consumer, offset_reader, progress
        self._record_count = 0  # in the current batch

    @property
    def _capacity(self) -> int:
        return self._progress.batch_limit - self._record_count

    async def fetch_records(self) -> FetchResult:
        raw_batches, offsets = await self._fetch_batches(timeout_ms=0)
        if not raw_batches:
            raw_batches, offsets = await self._fetch_batches(POLL_MS)
        elif self._capacity > 0 and not self._consumer.has_backlog:
            # These were prefetched as the last batch began, so newer records may be waiting.
            newer_batches, offsets = await self._fetch_batches(_REFETCH_TIMEOUT_MS)
            raw_batches += newer_batches
        ends_batch = not (raw_batches and self._capacity > 0 and self._consumer.has_backlog)
        is_small = self._record_count <= _MAX_SMALL_BATCH_RECORDS
        if ends_batch:
            self._record_count = 0
            # Fetches name their topic, so they may have come from a new topic of that name.
            await self._offset_reader.check_topics(_TOPIC_CHECK_MAX_AGE_S)
        return FetchResult(raw_batches, offsets, ends_batch, ends_batch and is_small)

    async def _fetch_batches(
        self, timeout_ms: int
    ) -> tuple[list[FetchedBatch], dict[InputPartition, int]]:
        capacity = max(self._capacity, 1)  # the limit may have fallen since the last fetch
        raw_batches, offsets = await self._consumer.fetch_batches(capacity, timeout_ms)
        self._record_count += sum(each.next_offset - each.first_offset for _, each in raw_batches)
        return raw_batches, offsets


class DecodeStage:
    def __init__(self, decoder: Decoder, progress: SessionProgress) -> None:
        self._decoder, self._progress = decoder, progress
        self._builder = BatchBuilder(decoder)

    async def decode_records(self, result: FetchResult) -> InputBatch | None:
        """Add `result` to the current batch, and return that batch if it is complete."""
        if result.ends_batch:  # a batch of several fetches takes longer to decode than to store
            await self._progress.may_compute.wait()
        await self._builder.add_raw_batches(result.raw_batches)
        result.raw_batches.clear()  # frees the fetch buffer, which the stream would keep
        if not result.ends_batch:
            return None
        builder, self._builder = self._builder, BatchBuilder(self._decoder)
        return builder.build_batch(
            result.offsets, self._progress.drained_at, result.ends_small_batch
        )


class IngestStage:
    def __init__(self, ingester: Ingester, progress: SessionProgress, health: Health) -> None:
        self._ingester, self._progress, self._health = ingester, progress, health

    async def store_batch(self, batch: InputBatch) -> None:
        """Store `batch`, then wait while scoring is too far behind."""
        positions = self._ingester.positions
        # An empty batch may release quarantined posts.
        if any(
            batch.offsets[partition] != position.offset or position.quarantined_from
            for partition, position in positions.items()
        ) and (sequence_number := await self._run_ingester(batch)):
            lead = 0 if batch.is_small else _MAX_UNSCORED_BATCHES
            await self._progress.wait_until_scored(sequence_number - lead)
        self._health.record_progress("ingest")

    async def _run_ingester(self, batch: InputBatch) -> int | None:
        may_compute, on_computed, started_at = self._progress.may_compute, None, time.monotonic()
        if not batch.is_small:
            on_computed = partial(asyncio.get_running_loop().call_soon_threadsafe, may_compute.set)
            may_compute.clear()
        try:
            return await run_in_thread(self._ingester.store_batch, batch, on_computed)
        finally:
            may_compute.set()
            record_count = len(batch.tweets.offset) + len(batch.follows.offset)
            self._progress.update_batch_limit(record_count, time.monotonic() - started_at)


class ScheduleStage:
    """Reads the journal, and decides how far to score. Call it while the score stage is idle."""

    def __init__(
        self,
        journal: Journal,
        scheduler: WatermarkScheduler,
        consumer: GroupConsumer,
        progress: SessionProgress,
    ) -> None:
        self._journal, self._scheduler = journal, scheduler
        self._consumer, self._progress = consumer, progress
        self._timeout_s = 0.0

    @property
    def is_revoked(self) -> bool:
        return self._consumer.is_revoked

    @property
    def is_drained(self) -> bool:
        """Whether nothing is left to ingest or to wait for."""
        return self._scheduler.is_drained

    @property
    def is_published(self) -> bool:
        """Whether every worker has published up to the newest post."""
        return self._progress.clock >= self._progress.checkpoint.newest

    async def read_request(self) -> ScoreRequest:
        progress, scheduler, now = self._progress, self._scheduler, self._progress.scored_time
        checkpoint, entries = await run_in_thread(
            self._journal.read, progress.sequence_number, self._timeout_s
        )
        self._timeout_s = _JOURNAL_TIMEOUT_S
        if checkpoint.fields.get(b"nodes") != progress.checkpoint.fields.get(b"nodes"):
            raise StaleStateError("another worker has rewound the topics")
        await scheduler.record_checkpoint(checkpoint, now, quiet=not entries)
        progress.drained_at = scheduler.drained_at
        self._consumer.pause_partitions(scheduler.find_leading_partitions(now))
        return ScoreRequest(checkpoint, entries, await scheduler.compute_target(now))


class ScoreStage:
    def __init__(self, scorer: Scorer, progress: SessionProgress) -> None:
        self._scorer, self._progress = scorer, progress

    async def compute_steps(self, request: ScoreRequest) -> AsyncIterator[ScoreStep]:
        """Score up to `request.target`, in steps of a bounded number of changes."""
        checkpoint, entries, target = request
        arrival_times_s = [entry.arrived_s for entry in entries if entry.arrived_s]
        is_complete = False
        while not is_complete:
            await self._progress.may_compute.wait()
            result = await run_in_thread(
                self._scorer.score_step, entries, target, self._progress.clock
            )
            entries, is_complete = [], self._scorer.has_reached(target)
            yield ScoreStep(result, arrival_times_s if is_complete else [])
        self._progress.set_scored(checkpoint, self._scorer)


class EraseStage:
    """Call it between two steps of the publish stage, which could write an erased user's keys."""

    def __init__(self, eraser: Eraser) -> None:
        self._eraser = eraser

    async def erase_users(self, step: ScoreStep) -> None:
        if users := step.result.pending_erasures:
            await run_in_thread(self._eraser.erase_users, users)
        self._eraser.raise_background_error()


class PublishStage:
    def __init__(
        self, publisher: EventPublisher, progress: SessionProgress, health: Health
    ) -> None:
        self._publisher, self._progress, self._health = publisher, progress, health

    async def publish_step(self, step: ScoreStep) -> None:
        await run_in_thread(self._publisher.publish_result, step.result)
        self._progress.clock = self._health.clock = self._publisher.clock
        self._health.record_progress("score")
        for arrival_time_s in step.arrival_times_s:
            self._health.latency.observe(max(0, time.time() - arrival_time_s))


class Stages(NamedTuple):
    fetch: FetchStage
    decode: DecodeStage
    ingest: IngestStage
    schedule: ScheduleStage
    score: ScoreStage
    erase: EraseStage
    publish: PublishStage
