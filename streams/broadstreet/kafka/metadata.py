"""Topic ids and partition counts.

A topic that is deleted and created again keeps its name and gets a new id. Ids need version 10 of
the Metadata request (Kafka 2.8), and aiokafka stops at version 5, so that version is declared here:
https://kafka.apache.org/protocol#The_Messages_Metadata
"""

import random
from collections.abc import Iterable
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
)

from broadstreet.kafka.patches.lifecycle import get_network_client

_METADATA_API_KEY = 3
_STRING = CompactString("utf-8")
_UUID = Schema(("high", Int64), ("low", Int64))
_NO_ID = (0, 0)


class TopicMetadata(NamedTuple):
    id: str  # empty if the broker has no topic ids
    partition_count: int


class MetadataReader:
    """Reads topic metadata over the connections of a started `consumer`.

    It keeps to one broker until that fails, because brokers learn of a change at different times.
    """

    def __init__(self, consumer: Any) -> None:
        self._client = get_network_client(consumer)
        self._node_id: int | None = None

    async def read_topics(self, topics: Iterable[str]) -> dict[str, TopicMetadata]:
        """Return the metadata of those `topics` that exist and are visible. Creates no topic."""
        response = await self._send_request(_MetadataRequest(list(topics)))
        return {
            topic["topic"]: TopicMetadata(
                _format_id(topic.get("topic_id", {})), len(topic["partitions"])
            )
            for topic in response.to_object()["topics"]
            if topic["partitions"]
        }

    async def _send_request(self, request: Any) -> Any:
        node_ids = [broker.nodeId for broker in self._client.cluster.brokers()]
        node_ids.sort(key=lambda node_id: (node_id != self._node_id, random.random()))
        while True:
            self._node_id = node_ids.pop(0)
            try:
                return await self._client.send(self._node_id, request)
            except errors.KafkaError as error:
                if not (error.retriable and node_ids):
                    raise


def _format_id(halves: dict[str, int]) -> str:
    if not any(halves.values()):
        return ""
    return b"".join(map(Int64.encode, halves.values())).hex()


class _MetadataResponseV10(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = _METADATA_API_KEY, 10
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        (
            "brokers",
            CompactArray(
                ("node_id", Int32),
                ("host", _STRING),
                ("port", Int32),
                ("rack", _STRING),
                tagged_fields=(),
            ),
        ),
        ("cluster_id", _STRING),
        ("controller_id", Int32),
        (
            "topics",
            CompactArray(
                ("error_code", Int16),
                ("topic", _STRING),
                ("topic_id", _UUID),
                ("is_internal", Boolean),
                (
                    "partitions",
                    CompactArray(
                        ("error_code", Int16),
                        ("partition", Int32),
                        ("leader", Int32),
                        ("leader_epoch", Int32),
                        ("replicas", CompactArray(Int32)),
                        ("isr", CompactArray(Int32)),
                        ("offline_replicas", CompactArray(Int32)),
                        tagged_fields=(),
                    ),
                ),
                ("topic_authorized_operations", Int32),
                tagged_fields=(),
            ),
        ),
        ("cluster_authorized_operations", Int32),
        tagged_fields=(),
    )


class _MetadataRequestV10(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION = _METADATA_API_KEY, 10
    RESPONSE_TYPE = _MetadataResponseV10
    SCHEMA = Schema(
        ("topics", CompactArray(("topic_id", _UUID), ("topic", _STRING), tagged_fields=())),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_authorized_operations", Boolean),
        ("include_topic_authorized_operations", Boolean),
        tagged_fields=(),
    )


class _MetadataRequest(Request[MetadataRequest_v4 | _MetadataRequestV10]):  # type: ignore[misc]
    API_KEY = _METADATA_API_KEY

    def __init__(self, topics: list[str]) -> None:
        self._topics = topics

    def build(self, request_struct_class: Any) -> Any:
        if request_struct_class is MetadataRequest_v4:
            return MetadataRequest_v4(self._topics, False)
        return _MetadataRequestV10([(_NO_ID, topic) for topic in self._topics], False, False, False)
