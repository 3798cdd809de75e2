"""`BatchReader` makes the checks that aiokafka's reader does."""

import struct

import google_crc32c
import pytest
from aiokafka import TopicPartition
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder

from broadstreet.kafka.patches.batch_reader import BatchReader

formats = pytest.mark.parametrize("version", [0, 1, 2])


def build_batch(version, value):
    if version < 2:
        builder = LegacyRecordBatchBuilder(version, 0, 1000)
        builder.append(0, timestamp=0, key=None, value=value)
    else:
        builder = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, 0, 1000)
        builder.append(0, timestamp=0, key=None, value=value, headers=[])
    return bytes(builder.build())


def read_values(data):
    batches, found = BatchReader(data), []
    while batches.has_next():
        found += (record.value for record in batches.next_batch())
    return found


@formats
def test_a_batch_that_was_truncated_is_left_for_the_next_fetch(version):
    first, second = build_batch(version, b"first"), build_batch(version, b"second")
    assert read_values(first + second) == [b"first", b"second"]
    for length in range(len(second)):
        assert read_values(first + second[:length]) == [b"first"]


@formats
def test_a_batch_corrupted_in_transit_is_refused(version):
    whole = build_batch(version, b"whole")
    for corrupted in (whole.replace(b"whole", b"whale"), whole[:8] + b"\xff" * 4 + whole[12:]):
        with pytest.raises(CorruptRecordException):
            read_values(corrupted)


def test_an_empty_control_batch_is_skipped():
    transactional_control = 0x30
    body = struct.pack(">hiqqqhii", transactional_control, 0, 0, 0, 7, 0, -1, 0)
    marker = struct.pack(">qiibI", 0, 9 + len(body), 0, 2, google_crc32c.value(body)) + body
    data = marker + struct.pack(">q", 1) + build_batch(2, b"after")[8:]
    records = PartitionRecords(
        TopicPartition("topic", 0), BatchReader(data), [], 0, None, None, False, READ_COMMITTED
    )
    assert [(record.offset, record.value) for record in records] == [(1, b"after")]
