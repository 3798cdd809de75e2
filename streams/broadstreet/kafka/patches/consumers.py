"""Subclasses of `AIOKafkaConsumer` that read fetches with `BatchReader`."""

from functools import partial
from types import FunctionType
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.consumer.fetcher import Fetcher, PartitionRecords

from broadstreet.kafka.patches.batch_reader import BatchReader, RawRecordBatch


def _copy_function(function: FunctionType, **replacements: Any) -> FunctionType:
    """Return a copy of `function` that sees `replacements` in place of its module's globals.

    aiokafka names the classes that it instantiates, and has no parameter for them.
    """
    return FunctionType(function.__code__, function.__globals__ | replacements)


class _RecordFetcher(Fetcher):  # type: ignore[misc]
    _proc_fetch_request = _copy_function(Fetcher._proc_fetch_request, MemoryRecords=BatchReader)


class RecordConsumer(AIOKafkaConsumer):  # type: ignore[misc]
    """Also reads the two kinds of valid batch that aiokafka fails on."""

    start = _copy_function(AIOKafkaConsumer.start, Fetcher=_RecordFetcher)

    def __init__(self, *topics: str, **options: Any) -> None:
        super().__init__(*topics, check_crcs=False, **options)  # `BatchReader` checks them


class _RawBatchIterator(PartitionRecords):  # type: ignore[misc]
    def _consumer_record(self, partition: Any, batch: RawRecordBatch) -> RawRecordBatch:
        batch.first_offset = self.next_fetch_offset
        return batch


class _RawBatchFetcher(Fetcher):  # type: ignore[misc]
    _proc_fetch_request = _copy_function(
        Fetcher._proc_fetch_request,
        MemoryRecords=partial(BatchReader, batch_class=RawRecordBatch),
        PartitionRecords=_RawBatchIterator,
    )


class RawBatchConsumer(RecordConsumer):
    """Returns whole batches, which skips aiokafka's work for each record.

    Requests, transactions and positions are still aiokafka's.
    """

    start = _copy_function(AIOKafkaConsumer.start, Fetcher=_RawBatchFetcher)
