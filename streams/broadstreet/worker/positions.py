"""Keeping the stored offsets valid when an input topic is deleted and created again."""

import logging
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from broadstreet.kafka.metadata import TopicMetadata
from broadstreet.schema.partitions import InputPartition
from broadstreet.store.checkpoint import Position, encode_position, read_checkpoint
from broadstreet.store.connection import Store
from broadstreet.store.journal import Journal, JournalEntry
from broadstreet.store.quarantine import QuarantineStore

log = logging.getLogger(__name__)


def match_topic_ids(
    store: Store, topics: Mapping[str, TopicMetadata], owned: Collection[InputPartition]
) -> None:
    """Rewind every position that belongs to an earlier topic than the one in `topics`.

    Positions in `owned` that have no topic id get the current one. Other workers' positions are
    rewound too, so that the clock does not pass their partitions: those workers restart.
    """
    checkpoint = read_checkpoint(store)
    changed: dict[InputPartition, Position] = {}
    recreated: set[str] = set()
    for partition in {*owned, *checkpoint.get_positions()}:
        position, topic = checkpoint.get_position(partition), topics[partition.topic]
        if not topic.id or position.topic_id == topic.id:
            continue
        if position.topic_id:
            recreated.add(partition.topic)
            still_exists = partition.partition < topic.partition_count
            kept = position if still_exists else Position()
            changed[partition] = replace(kept, offset=0, redo_until=0, topic_id=topic.id)
        elif partition in owned:
            changed[partition] = replace(position, topic_id=topic.id)
    if "tweets" in recreated:
        QuarantineStore(store).move_posts(topics["tweets"].partition_count)
    if changed:
        fields = {
            str(partition): encode_position(position) for partition, position in changed.items()
        }
        Journal(store).append(JournalEntry(), before=checkpoint, fields=fields)
    for name in sorted(recreated):
        log.warning(
            "Topic %s was created again; reading from its start", store.settings.topic(name)
        )
