"""The name of a partition of an input topic."""

from typing import NamedTuple


class InputPartition(NamedTuple):
    topic: str  # "tweets" or "follows", without the prefix
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}:{self.partition}"
