"""The topics of a deployment, and their creation."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

from aiokafka import TopicPartition, errors
from aiokafka.admin import NewTopic

from broadstreet.core.errors import UserError
from broadstreet.kafka import clients
from broadstreet.kafka.metadata import MetadataReader
from broadstreet.schema.limits import MAX_RECORD_BYTES
from broadstreet.settings import Settings

log = logging.getLogger(__name__)

TOPICS = ("tweets", "risk", "alerts", "follows", "labels", "rejects", "outbreaks")
"""The topics that a worker cannot run without."""

OPTIONAL_TOPICS = ("erasures", "forecasts", "clusters")
"""A deployment that was set up without these may lack the right to create them."""

SCALED_TOPICS = ("tweets", "risk", "alerts", "forecasts")
"""These have `partitions` partitions. The others have one."""

COMPACTED_TOPICS = ("erasures",)
"""These keep the last record of each key for ever."""

_INPUT_TOPICS = ("tweets", "follows", "labels")
_MAX_BATCH_BYTES = MAX_RECORD_BYTES + (1 << 20)  # leaves room for the key and the headers
_READY_TIMEOUT_S = 30
_POLL_MS = 20
_SEGMENTS_PER_RETENTION = 14
_MIN_SEGMENT_MS = 600_000

# Managed clusters restrict these two. Each attempt to create a topic omits one of the sets.
_OMITTED_CONFIGS: tuple[set[str], ...] = (
    set(),
    {"segment.ms"},
    {"max.message.bytes"},
    {"segment.ms", "max.message.bytes"},
)
_CONFIG_ERRORS = (
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
    errors.PolicyViolationError,
)
_ACCESS_ERRORS = (errors.TopicAuthorizationFailedError, errors.ClusterAuthorizationFailedError)


async def ensure_topics(
    settings: Settings, names: tuple[str, ...] = TOPICS + OPTIONAL_TOPICS
) -> None:
    """Create those of the topics in `names` that are missing, and wait for their leaders.

    Existing topics are left unchanged, and need no right but Describe. Any number of processes may
    call this at once. Raises `KafkaUnavailableError` if a retry may succeed. One of
    OPTIONAL_TOPICS that Kafka refuses to create is skipped.
    """
    topics = [settings.topic(name) for name in names]
    async with clients.open_consumer(settings, retry_backoff_ms=_POLL_MS) as consumer:
        reader = MetadataReader(consumer)
        existing = await reader.read_topics(topics)
        try:
            async with asyncio.timeout(_READY_TIMEOUT_S):
                if missing := [name for name in names if settings.topic(name) not in existing]:
                    skipped = await _create_topics(settings, missing)
                    topics = [settings.topic(name) for name in names if name not in skipped]
                await _wait_for_leaders(consumer, reader, topics)
        except TimeoutError:
            raise clients.KafkaUnavailableError(
                f"some partitions of {settings.topic('*')} have no leader after "
                f"{_READY_TIMEOUT_S} s; check Kafka's brokers"
            ) from None


def _build_config(settings: Settings, name: str) -> dict[str, str]:
    if name in COMPACTED_TOPICS:
        return {"cleanup.policy": "compact"}
    retention_ms = settings.retention_s * 1000
    config = {
        "cleanup.policy": "delete",
        "retention.ms": str(retention_ms),
        # Kafka deletes whole segments, each when its newest record has expired.
        "segment.ms": str(max(retention_ms // _SEGMENTS_PER_RETENTION, _MIN_SEGMENT_MS)),
        # Otherwise a record with a producer timestamp of 2010 would expire on arrival.
        "message.timestamp.type": "LogAppendTime",
    }
    if name in _INPUT_TOPICS:
        config["max.message.bytes"] = str(_MAX_BATCH_BYTES)
    return config


def _build_topic(settings: Settings, name: str, omitted_configs: set[str]) -> Any:
    config = _build_config(settings, name)
    topic = NewTopic(
        settings.topic(name),
        settings.partitions if name in SCALED_TOPICS else 1,
        1,
        topic_configs={key: value for key, value in config.items() if key not in omitted_configs},
    )
    topic.replication_factor = -1  # the cluster's default, which the constructor rejects
    return topic


async def _create_topics(settings: Settings, names: list[str]) -> set[str]:
    """Create the topics in `names`, and return the optional ones that Kafka refused."""
    denied: list[str] = []
    rejected = dict.fromkeys(names, "")  # the broker's reason for rejecting each configuration
    async with clients.open_admin(settings, request_timeout_ms=_READY_TIMEOUT_S * 1000) as admin:
        for omitted in _OMITTED_CONFIGS:
            topics = [_build_topic(settings, name, omitted) for name in rejected]
            for topic, code, message in (await admin.create_topics(topics)).topic_errors:
                name, error = topic.removeprefix(settings.topic("")), errors.for_code(code)
                reason = rejected.pop(name)
                if error in _CONFIG_ERRORS:
                    rejected[name] = message
                elif error in _ACCESS_ERRORS:
                    denied.append(name)
                elif error not in (errors.NoError, errors.TopicAlreadyExistsError):
                    kind = clients.KafkaUnavailableError if error.retriable else UserError
                    raise kind(f"cannot create {topic}: {message}")
                elif error is errors.NoError and omitted:
                    keys = " and ".join(sorted(omitted))
                    log.warning("%s was created with Kafka's default %s: %s", topic, keys, reason)
            if not rejected:
                break
    if required := sorted(settings.topic(name) for name in denied if name not in OPTIONAL_TOPICS):
        raise UserError(
            f"this Kafka user can neither see nor create {', '.join(required)}; "
            "ask an administrator for the topics and ACLs in docs/deploy.md"
        )
    if name := next((name for name in rejected if name not in OPTIONAL_TOPICS), ""):
        raise UserError(
            f"cannot create {settings.topic(name)}: {rejected[name]}; check "
            f"BROADSTREET_PARTITIONS={settings.partitions} and "
            f"BROADSTREET_RETENTION_DAYS={settings.retention_days:g}, or see docs/deploy.md"
        )
    return {*denied, *rejected}


async def _wait_for_leaders(consumer: Any, reader: MetadataReader, topics: list[str]) -> None:
    while len(metadata := await reader.read_topics(topics)) < len(topics):
        await asyncio.sleep(_POLL_MS / 1000)
    partitions = [
        TopicPartition(topic, index)
        for topic in topics
        for index in range(metadata[topic].partition_count)
    ]
    # A leader is elected before it has opened its log, and only then returns offsets.
    while True:
        with suppress(errors.KafkaTimeoutError):
            await consumer.end_offsets(partitions)
            return
