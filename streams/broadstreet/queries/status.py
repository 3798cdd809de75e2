"""A deployment's status, for `status` and the page."""

import asyncio
from typing import Any

from broadstreet.core.errors import UserError
from broadstreet.core.timestamps import format_time
from broadstreet.kafka.consumer import OffsetReader, list_partitions
from broadstreet.queries import risk_queries
from broadstreet.settings import Settings
from broadstreet.store.checkpoint import Checkpoint, read_checkpoint, read_counts
from broadstreet.store.connection import Store
from broadstreet.store.forecast_view import read_forecast_score
from broadstreet.store.friend_labels import read_labels_status
from broadstreet.store.lease import count_live_workers
from broadstreet.store.model_corrections import read_learning_status
from broadstreet.store.quarantine import QuarantineStore
from broadstreet.store.rebuild_record import RebuildRecord
from broadstreet_models.event_time.watermark import UNSET


async def read_status(settings: Settings, store: Store) -> dict[str, Any]:
    """Return the status as JSON values. If Kafka fails, `lag` is None and `kafka_error` is set."""
    status, checkpoint = await asyncio.to_thread(_read_stored_status, store)
    try:
        partitions, has_erasures_topic = await _read_topics(settings, checkpoint)
    except UserError as error:
        return status | {"lag": None, "partitions": {}, "kafka_error": str(error)}
    if checkpoint.forgotten_bytes and not has_erasures_topic:
        status["warnings"].append(
            f"the topic {settings.topic('erasures')} is missing, so erasures will not outlast the "
            "loss of Redis; create it as docs/deploy.md says, and restart a worker"
        )
    return status | {"lag": sum(partitions.values()), "partitions": partitions}


def _read_stored_status(store: Store) -> tuple[dict[str, Any], Checkpoint]:
    checkpoint, counts = read_checkpoint(store), read_counts(store)
    clock = risk_queries.read_clock(store)
    rejects = {name: counts.pop(name) for name in list(counts) if name.startswith("reject:")}
    missing_follows, warnings = RebuildRecord(store).read_missing_follows(), []
    if missing_follows:
        warnings.append(
            f"the state was rebuilt at {missing_follows['detected_at']} without "
            f"{missing_follows['records']:,} follow records that Kafka had deleted, so "
            "`sick_friends` may be too low; feed the follows again, then run "
            "`broadstreet status --follows-restored`"
        )
    status = {
        "clock": None if clock is None else format_time(clock),
        "newest": None if checkpoint.newest == UNSET else format_time(checkpoint.newest),
        "quarantined": QuarantineStore(store).count_posts(checkpoint),
        "workers": count_live_workers(store),
        "at_risk": store.client.zcard(store.format_key("at-risk")),
        "counts": counts,
        "rejects": {name.removeprefix("reject:"): count for name, count in rejects.items()},
        "forecast": read_forecast_score(store),
        "learning": read_learning_status(store),
        "labels": read_labels_status(store),
        "missing_follows": missing_follows,
        "warnings": warnings,
    }
    return status, checkpoint


async def _read_topics(settings: Settings, checkpoint: Checkpoint) -> tuple[dict[str, int], bool]:
    """Return each input partition's lag, and whether the `erasures` topic exists."""
    async with OffsetReader.open_client(settings) as consumer:
        has_erasures_topic = bool(await list_partitions(consumer, settings.topic("erasures")))
        reader = OffsetReader(settings, consumer)
        if not await reader.refresh_partitions():
            return {}, has_erasures_topic
        start_offsets = await reader.read_start_offsets()
        end_offsets = await reader.read_end_offsets()
    lags = checkpoint.compute_lag(end_offsets, start_offsets)
    for partition in lags:
        stored_id = checkpoint.get_position(partition).topic_id
        if stored_id not in ("", reader.topics[partition.topic].id):  # a re-created topic
            lags[partition] = end_offsets[partition] - start_offsets[partition]
    return {str(partition): lag for partition, lag in lags.items()}, has_erasures_topic
