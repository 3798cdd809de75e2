"""Predicting, before anything is sent, which posts the workers will find late or quarantine."""

import asyncio
import math
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any

from broadstreet.core.errors import UserError
from broadstreet.core.timestamps import format_time
from broadstreet.feed.staging import FileTimeStatistics
from broadstreet.files.decoder_factory import create_decoder
from broadstreet.kafka import clients
from broadstreet.kafka.consumer import list_partitions
from broadstreet.schema.partitions import InputPartition
from broadstreet.settings import Settings
from broadstreet.store.checkpoint import Checkpoint, read_checkpoint
from broadstreet.store.connection import Store
from broadstreet.store.quarantine import QuarantineStore
from broadstreet_models.arrays import hash_values
from broadstreet_models.event_time.quarantine import (
    MAX_RECENT_AUTHORS,
    Activity,
    Policy,
    StreamState,
)
from broadstreet_models.event_time.summary import ActivitySummary
from broadstreet_models.event_time.watermark import UNSET

_TAIL_RECORD_COUNT = 2 * MAX_RECENT_AUTHORS  # over all partitions
_MAX_LATE_SHARE = 0.001
_FETCH_TIMEOUT_S = 10


def predict_stream_state(settings: Settings) -> StreamState:
    """Return the stream's state once the workers have read what the topic now holds."""
    with closing(Store(settings)) as store:
        checkpoint = read_checkpoint(store)
        stream = QuarantineStore(store).read_stream_state(checkpoint)
    records, is_whole_backlog = asyncio.run(_read_unread_tail(settings, checkpoint))
    unread = create_decoder(settings).decode_tweets(records).posts
    tail = Activity(unread.time, hash_values(unread.user))
    tail = tail.select(tail.time <= time.time() + settings.skew_minutes * 60)
    summary = ActivitySummary(Policy.from_units(settings.late_hours, settings.gap_days))
    summary.add(*tail)
    # The tail of a long backlog is not adjacent to the stored frontier, so it is screened alone.
    frontier = summary.screen(stream if is_whole_backlog else StreamState()).frontier
    accepted = tail.select(tail.time <= frontier)
    recent_authors = accepted if frontier > stream.frontier else stream.recent_authors
    return StreamState(max(frontier, stream.frontier), stream.wall_clock, recent_authors)


def get_late_threshold(stream: StreamState, settings: Settings) -> int:
    """Return the time before which a post that follows `stream` is late."""
    policy = Policy.from_units(settings.late_hours, settings.gap_days)
    return 0 if stream.frontier == UNSET else stream.frontier - policy.late_s


def describe_lateness(stream: StreamState, settings: Settings) -> str:
    """Return the condition that makes a post late, for a message."""
    limit = f"BROADSTREET_LATE_HOURS={settings.late_hours:g}"
    return f"more than {limit} before {format_time(stream.frontier)}"


def refuse_late_files(
    files: Iterable[FileTimeStatistics], stream: StreamState, settings: Settings
) -> None:
    """Raise `UserError` unless each file's late posts are few enough to be wrong timestamps."""
    for file in files:
        is_all_late = 0 < file.late_count == file.post_count
        if is_all_late or file.late_count > max(1, file.post_count * _MAX_LATE_SHARE):
            subject, remedy = f"its last post, at {format_time(file.last_s)}, is", ""
            if not is_all_late:
                subject = f"{file.late_count:,} of its {file.post_count:,} posts are"
                remedy = ". If they were fed before, or do not matter, add --allow-late"
            raise UserError(
                f"{file.name} lies behind the clock, so nothing was sent: {subject} "
                f"{describe_lateness(stream, settings)}. Run it with `broadstreet replay`, or "
                f"under another BROADSTREET_PREFIX{remedy}"
            )


async def _read_unread_tail(
    settings: Settings, checkpoint: Checkpoint
) -> tuple[list[bytes | None], bool]:
    """Return each tweets partition's last records after `checkpoint`, and whether that is all."""
    options: dict[str, Any] = {"isolation_level": "read_committed", "fetch_max_wait_ms": 20}
    async with clients.open_consumer(settings, **options) as consumer:
        partitions = await list_partitions(consumer, settings.topic("tweets"))
        if not partitions:
            return [], True
        starts = await consumer.beginning_offsets(partitions)
        ends = await consumer.end_offsets(partitions)
        record_count = math.ceil(_TAIL_RECORD_COUNT / len(partitions))
        consumer.assign(partitions)
        is_whole_backlog = True
        for partition, end in ends.items():
            stored = (
                checkpoint.get_position(InputPartition("tweets", partition.partition)).offset or 0
            )
            start = min(end, max(starts[partition], stored))
            consumer.seek(partition, max(start, end - record_count))
            is_whole_backlog &= end - start <= record_count
        values: list[bytes | None] = []
        with suppress(TimeoutError):  # a partition with no leader must not stop the feed
            async with asyncio.timeout(_FETCH_TIMEOUT_S):
                while any([await consumer.position(each) < ends[each] for each in partitions]):
                    for records in (await consumer.getmany(timeout_ms=20)).values():
                        values += [record.value for record in records]
        return values, is_whole_backlog
