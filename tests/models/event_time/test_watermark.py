"""The watermark's rules, with wall time passed in."""

import pytest

from broadstreet_models.event_time.watermark import (
    MAX_LEAD_RECORDS,
    MAX_LEAD_S,
    UNSET,
    PartitionProgress,
    WatermarkTracker,
)
from broadstreet_models.rules import DAY_S, HOUR_S

WALL_S = 1000 * DAY_S


def compute_watermark(tracker, wall_s, previous, newest, **partitions):
    """Each partition is (offset, end, head)."""
    tracker.record_progress(
        wall_s,
        newest,
        {name: PartitionProgress(offset, head) for name, (offset, _, head) in partitions.items()},
    )
    tracker.record_end_offsets({name: end for name, (_, end, _) in partitions.items()})
    return tracker.compute_watermark(previous)


@pytest.fixture
def tracker():
    return WatermarkTracker(idle_s=2, live_s=300)


def test_a_backlog_holds_the_watermark_indefinitely(tracker):
    for wall_s in (WALL_S, WALL_S + 3600):
        assert (
            compute_watermark(tracker, wall_s, 0, 9 * DAY_S, a=(9, 9, 9 * DAY_S), b=(1, 5, DAY_S))
            == DAY_S - 1
        )


def test_a_partition_is_paused_once_it_leads_by_both_time_and_records(tracker):
    def find_leading(offset, head, slowest=DAY_S):
        compute_watermark(tracker, WALL_S, 0, head, a=(offset, 10**6, head), b=(1, 5, slowest))
        return tracker.find_leading_partitions(0)

    assert find_leading(0, DAY_S) == find_leading(50_000, DAY_S + MAX_LEAD_S) == set()
    assert find_leading(50_000 + MAX_LEAD_RECORDS, 9 * DAY_S) == set()
    assert find_leading(50_001 + MAX_LEAD_RECORDS, 9 * DAY_S) == {"a"}
    assert (
        find_leading(50_001 + MAX_LEAD_RECORDS, 9 * DAY_S, slowest=9 * DAY_S - MAX_LEAD_S) == set()
    )


def test_a_quiet_partition_holds_the_hour_only_until_it_is_idle(tracker):
    partitions = {"a": (9, 9, 9 * DAY_S), "b": (1, 1, 60)}
    assert compute_watermark(tracker, WALL_S, 60, 9 * DAY_S, **partitions) == HOUR_S - 1
    assert not tracker.is_drained
    assert compute_watermark(tracker, WALL_S + 2, 60, 9 * DAY_S, **partitions) == 9 * DAY_S
    assert tracker.is_drained


def test_a_partition_that_is_being_fed_is_not_idle_though_it_is_caught_up(tracker):
    for step in range(1, 9):
        head = step * DAY_S
        watermark = compute_watermark(
            tracker, WALL_S + step, 0, 99 * DAY_S, a=(9, 9, 99 * DAY_S), b=(step, step, head)
        )
        assert watermark == head + HOUR_S - 1


def test_live_posts_cross_the_hour_at_once(tracker):
    before, after = WALL_S - 10, WALL_S + 1
    assert (
        compute_watermark(tracker, after, before, after, a=(2, 2, after), b=(0, 0, UNSET)) == after
    )


def test_unread_follows_hold_the_watermark(tracker):
    assert (
        compute_watermark(tracker, WALL_S, UNSET, 60, a=(2, 2, 60), follows=(0, 5, None)) == UNSET
    )
    assert compute_watermark(tracker, WALL_S, UNSET, 60, a=(2, 2, 60), follows=(5, 8, None)) == 60
