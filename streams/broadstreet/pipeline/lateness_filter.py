"""The ingest step that rejects late posts and posts from the future."""

import time
from collections.abc import Mapping

from broadstreet.pipeline.batch_decoder import DecodedRecords
from broadstreet.pipeline.batch_report import BatchReport
from broadstreet.schema.partitions import InputPartition
from broadstreet.settings import Settings
from broadstreet.store.checkpoint import Checkpoint, Position
from broadstreet_models.arrays import Bools
from broadstreet_models.rules import HOUR_S


def filter_by_time(
    records: DecodedRecords,
    selected: Bools,
    checkpoint: Checkpoint,
    positions: Mapping[InputPartition, Position],
    settings: Settings,
    report: BatchReport,
) -> Bools:
    """Return the `selected` posts of `records` that are in time, and `report` the others."""
    posts = records.decoded.posts
    # A post released from the quarantine moves the watermark, but must make no other post late.
    watermark = min(checkpoint.watermark, checkpoint.frontier)
    is_future = posts.time > time.time() + settings.skew_minutes * 60
    is_late = posts.time < watermark - round(settings.late_hours * HOUR_S)
    if is_late.any():
        # A revision is in time for as long as the facts of its post are stored.
        retention_s = max(settings.rules.report_retention_s, settings.visit_history_s)
        is_late &= (posts.revision == 0) | (posts.time <= watermark - retention_s)
    if is_late.any() and any(position.redo_until for position in positions.values()):
        # A post that is read again was in time once, so it counts until it has expired.
        partitions = records.partition[posts.record].tolist()
        redo_until = [positions[InputPartition("tweets", each)].redo_until for each in partitions]
        is_reread = records.offset[posts.record] < redo_until
        is_late &= ~is_reread | (posts.time <= watermark - settings.rules.report_retention_s)
    skew_limit = f"BROADSTREET_SKEW_MINUTES={settings.skew_minutes:g}"
    late_limit = f"BROADSTREET_LATE_HOURS={settings.late_hours:g}"
    for is_rejected, reason, detail in (
        (is_future, "future", f"time: more than {skew_limit} ahead of the wall clock"),
        (is_late, "late", f"time: more than {late_limit} behind the watermark"),
    ):
        for record_index in posts.record[is_rejected & selected].tolist():
            report.reject("tweets", *records.get_origin(record_index), reason, detail)
    is_in_time: Bools = selected & ~(is_future | is_late)
    return is_in_time
