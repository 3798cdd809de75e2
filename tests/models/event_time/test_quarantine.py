"""The quarantine's rules."""

import random

import numpy as np
import pytest

from broadstreet_models.event_time.quarantine import (
    MAX_QUARANTINED_POSTS,
    Activity,
    Candidates,
    Policy,
    StreamState,
    screen_posts,
)
from broadstreet_models.event_time.summary import ActivitySummary
from broadstreet_models.event_time.watermark import UNSET
from broadstreet_models.rules import DAY_S

POLICY = Policy.from_units(late_hours=24, gap_days=30)


class Stream:
    """Carries the state from one batch to the next, as a worker does."""

    def __init__(self, author_count=0, frontier=0, wall_clock=UNSET):
        authors = Activity(np.zeros(author_count, int), -1 - np.arange(author_count))
        self.state = StreamState(frontier, wall_clock, authors)
        self.quarantined = np.empty((0, 4), int)  # time, author, partition, overtakes

    def send(self, days, authors=None, partitions=None, idle=False):
        """Return a letter for each quarantined and new post: accepted, quarantined or rejected."""
        zeros = [0] * len(days)
        new = [[round(day * DAY_S) for day in days], authors or zeros, partitions or zeros, zeros]
        rows = np.concatenate([self.quarantined, np.array(new, int).T])
        posts = Activity(rows[:, 0], rows[:, 1])
        candidates = Candidates(posts, rows[:, 2], self.quarantined[:, 3])
        result = screen_posts(candidates, self.state, POLICY, idle=idle)
        rejected = result.overtaken | result.evicted
        rows[:, 3] = result.overtakes
        self.quarantined = rows[~result.accepted & ~rejected]
        recent = Activity.join(self.state.recent_authors, posts.select(result.accepted))
        self.state = self.state._replace(
            frontier=result.frontier, recent_authors=recent.select_recent_authors()
        )
        return "".join(np.select([result.accepted, rejected], ["a", "r"], "q"))


def test_a_post_exactly_late_hours_ahead_is_accepted():
    assert Stream(50).send([1]) == "a"
    assert Stream(50).send([1 + 1 / DAY_S]) == "q"
    assert Stream(50).send([1, 2, 3]) == "aaa"


@pytest.mark.parametrize(
    ("author_count", "quorum"), [(0, 1), (10, 1), (11, 2), (191, 20), (999, 20)]
)
def test_a_gap_is_confirmed_by_a_tenth_of_the_authors_up_to_twenty(author_count, quorum):
    stream = Stream(author_count)
    for author in range(quorum - 1):
        assert set(stream.send([3, 3.1], [author, author])) == {"q"}
    assert set(stream.send([3], [quorum])) == {"a"}


def test_only_the_authors_of_the_last_24_hours_raise_the_quorum():
    assert Stream(50).send([0.9, 5]) == "aq"
    assert Stream(50).send([1, 5]) == "aa"


def test_a_gap_over_gap_days_needs_two_distinct_posts_near_each_other():
    assert Stream().send([30]) == "a"
    assert Stream().send([31]) == "q"
    assert Stream().send([100, 100]) == "qq"
    assert Stream().send([100, 200]) == "qq"
    assert Stream().send([100, 100], authors=[1, 2]) == "aa"
    assert Stream().send([50, 100, 101]) == "aaa"


def test_a_confirmed_gap_does_not_admit_an_outlier_beyond_it():
    assert Stream(200).send([20, *[3] * 20], list(range(21))) == "q" + "a" * 20


def test_a_released_outlier_does_not_release_the_next():
    stream, crowd = Stream(200), list(range(1, 201))
    assert stream.send([3, 3.5]) == "qq"
    assert stream.send([1] * 200, crowd)[:2] == "qq"
    assert stream.send([2] * 200, crowd)[:2] == "aq"
    assert stream.state.frontier == 2 * DAY_S


def test_only_a_post_over_gap_days_ahead_is_rejected_when_its_partition_goes_on():
    stream = Stream(200)
    assert stream.send([20, 100, 0, 0]) == "qqaa"
    assert stream.send([], idle=True) == "qq"
    assert stream.send([0, 0, 0], partitions=[1, 1, 1]) == "qqaaa"
    assert stream.send([0]) == "qra"
    assert Stream().send([100, 1, 1, 1, 101, 2, 2, 2]) == "raaaraaa"


def test_a_stream_starts_at_its_earliest_post_once_it_has_two_or_is_idle():
    stream = Stream(frontier=UNSET)
    assert stream.send([3]) == "q"
    assert stream.send([0] * 20, list(range(20))) == "q" + "a" * 20
    assert Stream(frontier=UNSET).send([3], idle=True) == "a"
    assert Stream(frontier=UNSET).send([500, 0, 501, 502]) == "aaaa"


def test_a_clock_that_followed_the_wall_clock_needs_no_quorum():
    assert Stream(200, wall_clock=3 * DAY_S).send([3]) == "a"


def test_a_flood_by_one_author_is_evicted_before_other_authors():
    stream, count = Stream(200), MAX_QUARANTINED_POSTS
    assert stream.send([3] * count + [4] * 18, [0] * count + list(range(1, 19))).endswith(
        "r" * 18 + "q" * 18
    )
    assert set(stream.send([4], [19])) == {"a"}


@pytest.mark.parametrize("seed", range(30))
def test_the_summary_of_a_shuffled_file_agrees_with_a_worker_that_reads_it_sorted(seed):
    rng, posts, day = random.Random(seed), [], 0
    for _ in range(8):
        day += rng.choice([0.5, 1.5, 3, 40])
        author_count, span_days = rng.choice([1, 2, 15, 500]), rng.choice([0, 0.3, 2])
        for _ in range(rng.choice([1, 3, 25, 600])):
            posts.append(
                (round((day + rng.random() * span_days) * DAY_S), rng.randrange(author_count))
            )
        day += span_days
    summary = ActivitySummary(POLICY)
    for chunk in np.array_split(np.array(rng.sample(posts, len(posts))), 3):
        summary.add(*chunk.T)
        summary.screen(StreamState())  # compacts
    stream = Stream(frontier=UNSET)
    for chunk in np.array_split(np.array(sorted(posts)), rng.choice([1, 7])):
        stream.send((chunk[:, 0] / DAY_S).tolist(), chunk[:, 1].tolist())
    assert summary.screen(StreamState()) == (stream.state.frontier, len(stream.quarantined))
