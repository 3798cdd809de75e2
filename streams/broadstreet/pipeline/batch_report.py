"""The counters and rejections of one batch."""

from collections import Counter
from collections.abc import Callable, Mapping

import msgspec

from broadstreet.kafka.producer import BatchProducer
from broadstreet.pipeline.batch_decoder import DecodedRecords
from broadstreet.schema.events import Rejection
from broadstreet.schema.partitions import InputPartition
from broadstreet.settings import Settings
from broadstreet.store.checkpoint import Position


class BatchReport:
    """Collects increments for `{control}:counts`, and values for the rejects topic."""

    def __init__(self, settings: Settings, positions: Mapping[InputPartition, Position]) -> None:
        """`positions` tell which records are being read again, and so were reported before."""
        self._settings, self._positions = settings, positions
        self.counts: Counter[str] = Counter()
        self._keys: list[bytes] = []  # a compacted topic refuses a record that has none
        self._rejections: list[bytes] = []

    def reject(self, topic: str, partition: int, offset: int, reason: str, detail: str) -> None:
        """Count and encode the rejection of the record at `offset`."""
        if offset >= self._positions[InputPartition(topic, partition)].redo_until:
            self.counts[f"reject:{reason}"] += 1
            rejection = Rejection(
                reason=reason,
                detail=detail,
                topic=self._settings.topic(topic),
                partition=partition,
                offset=offset,
            )
            self._keys.append(f"{topic}:{partition}:{offset}".encode())
            self._rejections.append(msgspec.json.encode(rejection))

    def send_rejections(self, producer: BatchProducer) -> Callable[[], None]:
        """Start sending to the rejects topic, and return a function that waits for Kafka."""
        return producer.send_records("rejects", self._rejections, self._keys)

    def add_decoder_results(self, topic: str, records: DecodedRecords) -> None:
        """Add the counts and rejects from decoding `records` of `topic`."""
        self.counts.update(records.decoded.counts)
        for record_index, reason, detail in records.decoded.rejects:
            self.reject(topic, *records.get_origin(record_index), reason, detail)
