"""Reading one of the output topics, as any subscriber would."""

from collections.abc import AsyncIterator

from broadstreet.kafka import clients
from broadstreet.kafka.consumer import list_partitions
from broadstreet.kafka.topics import ensure_topics
from broadstreet.settings import Settings


async def tail_topic(
    settings: Settings, name: str, *, from_start: bool = True, follow: bool = True
) -> AsyncIterator[list[bytes]]:
    """Yield the values of topic `name`, a fetch at a time. Without `follow`, stop at its end.

    The first list is empty, and signals that no record produced from then on will be missed.
    """
    await ensure_topics(settings, (name,))
    async with clients.open_consumer(settings, auto_offset_reset="earliest") as consumer:
        partitions = await list_partitions(consumer, settings.topic(name))
        consumer.assign(partitions)
        end_offsets = await consumer.end_offsets(partitions)
        if not from_start:
            for partition, end in end_offsets.items():
                consumer.seek(partition, end)
        yield []
        while follow or any(
            [await consumer.position(each) < end for each, end in end_offsets.items()]
        ):
            fetched = await consumer.getmany(timeout_ms=500)
            yield [
                record.value for records in fetched.values() for record in records if record.value
            ]
