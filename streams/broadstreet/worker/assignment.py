"""The partitions and shards that one worker owns between two rebalances."""

from typing import NamedTuple, Self

from broadstreet.kafka.consumer import INPUT_TOPICS
from broadstreet.kafka.errors import KafkaUnavailableError
from broadstreet.schema.partitions import InputPartition
from broadstreet.store.checkpoint import SHARD_COUNT


class Assignment(NamedTuple):
    partitions: list[InputPartition]
    shards: list[int]

    @classmethod
    def from_partitions(
        cls, assigned: list[InputPartition], existing: list[InputPartition]
    ) -> Self:
        """Shard n belongs to the owner of tweets partition n modulo the partition count.

        Raises `KafkaUnavailableError` if a topic was deleted after `assigned` was computed.
        """
        topics = [partition.topic for partition in existing]
        if set(topics) != set(INPUT_TOPICS) or not set(assigned) <= set(existing):
            raise KafkaUnavailableError("an input topic was deleted during a rebalance")
        indices = {index for topic, index in assigned if topic == "tweets"}
        count = topics.count("tweets")
        return cls(assigned, [shard for shard in range(SHARD_COUNT) if shard % count in indices])

    @property
    def lease_names(self) -> list[str]:
        return [*map(str, self.partitions), *(f"shard:{shard}" for shard in self.shards)]

    def intersect(self, other: Assignment) -> Assignment:
        return Assignment(
            [partition for partition in self.partitions if partition in other.partitions],
            [shard for shard in self.shards if shard in other.shards],
        )
