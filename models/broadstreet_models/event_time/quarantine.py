"""The quarantine, which keeps a minority of wrong timestamps from moving the watermark.

The *frontier* is the time that the stream has reached. A post more than `late_s` ahead of it is
quarantined. The post is accepted when the frontier comes within `late_s` of it, and then does not
move the frontier, so one outlier cannot pull in the next. The frontier crosses a gap when a quorum
of distinct authors has posted beyond it.
"""

import math
from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from broadstreet_models.arrays import Bools, Ints
from broadstreet_models.event_time.watermark import UNSET
from broadstreet_models.rules import DAY_S, HOUR_S

MAX_QUORUM = 20
AUTHORS_PER_VOTE = 10
MAX_RECENT_AUTHORS = MAX_QUORUM * AUTHORS_PER_VOTE
"""More recent authors than this cannot raise the quorum."""

MAX_OVERTAKES = 3
"""A post over `gap_s` ahead is rejected once its partition has this many later in-order posts."""

MAX_QUARANTINED_POSTS = 10_000


class Policy(NamedTuple):
    """The limits that the quarantine applies, in seconds."""

    late_s: int  # a longer gap needs a quorum
    gap_s: int  # a longer gap also needs two distinct posts

    @staticmethod
    def from_units(late_hours: float, gap_days: float) -> Policy:
        """Return the policy for the settings of these names."""
        return Policy(round(late_hours * HOUR_S), round(gap_days * DAY_S))


class Activity(NamedTuple):
    """Posts as columns of event times and author hashes."""

    time: Ints
    author: Ints

    @staticmethod
    def join(*parts: Activity) -> Activity:
        """Concatenate `parts`, of which there may be none."""
        empty = np.empty(0, np.int64)
        return Activity(*map(np.concatenate, zip((empty, empty), *parts, strict=True)))

    def select(self, rows: Bools | Ints) -> Activity:
        """Return the posts at `rows`, a mask or indices."""
        return Activity(self.time[rows], self.author[rows])

    def select_recent_authors(self) -> Activity:
        """Return the last post of each of the MAX_RECENT_AUTHORS most recent authors."""
        order = np.argsort(self.time, kind="stable")[::-1]
        # A busy stream has enough distinct authors among its last few posts.
        for rows in (order[: 4 * MAX_RECENT_AUTHORS], order):
            _, first_indices = np.unique(self.author[rows], return_index=True)
            if len(first_indices) >= MAX_RECENT_AUTHORS or len(rows) == len(order):
                break
        return self.select(rows[np.sort(first_indices)[:MAX_RECENT_AUTHORS]])


class StreamState(NamedTuple):
    """What the quarantine needs to know of the posts accepted so far."""

    frontier: int = UNSET
    wall_clock: int = UNSET  # the stream clock, while it follows the wall clock past every post
    recent_authors: Activity = Activity.join()

    @property
    def position(self) -> int:
        """The time that posts are measured against."""
        return max(self.frontier, self.wall_clock)


class Candidates(NamedTuple):
    """Quarantined posts, followed by new posts in their order of arrival."""

    posts: Activity
    partition: Ints
    overtakes: Ints  # one per quarantined post, from the previous `Screening`


class Screening(NamedTuple):
    """The result for each candidate. One that no mask selects stays in the quarantine."""

    accepted: Bools
    overtaken: Bools  # rejected: over `gap_s` ahead, and the stream went on without it
    evicted: Bools  # rejected: the quarantine exceeds MAX_QUARANTINED_POSTS
    overtakes: Ints
    frontier: int


def find_in_order(time: Ints, position: int, late_s: int) -> Bools:
    """Return which posts, in their order of arrival, are at most `late_s` ahead of the stream.

    The stream starts at `position`, and each selected post advances it.

    >>> find_in_order(np.array([20, 90, 45, 70, 110]), position=0, late_s=30).tolist()
    [True, False, True, True, False]
    """
    in_order: Bools = time <= np.maximum.accumulate(np.append(position, time[:-1])) + late_s
    if not in_order.all():
        for row, post_time in enumerate(time.tolist()):
            in_order[row] = is_near = post_time <= position + late_s
            if is_near and post_time > position:
                position = post_time
    return in_order


def screen_posts(
    candidates: Candidates, stream: StreamState, policy: Policy, *, idle: bool = False
) -> Screening:
    """Decide which `candidates` are accepted, rejected or kept in the quarantine.

    A stream with no frontier starts at its earliest post, once it has two distinct posts or is
    `idle`. Otherwise a wrong timestamp on the very first post would make all the others late.

    >>> city = StreamState(0, recent_authors=Activity(np.zeros(15, int), np.arange(15)))
    >>> def screen(authors):
    ...     posts, zeros = Activity(np.array([90, 91]), np.array(authors)), np.zeros(2, int)
    ...     return screen_posts(Candidates(posts, zeros, zeros[:0]), city, Policy(30, 900))
    >>> screen([1, 1]).accepted.tolist(), screen([1, 2]).accepted.tolist()
    ([False, False], [True, True])
    """
    posts, quarantined_count = candidates.posts, len(candidates.overtakes)
    time, none = posts.time, np.zeros(len(posts.time), np.bool_)
    overtakes = np.append(candidates.overtakes, np.zeros(len(time) - quarantined_count, np.int64))
    if stream.frontier == UNSET:
        if not len(time) or not (idle or np.ptp(time) or np.ptp(posts.author)):
            return Screening(none, none, _find_evicted(posts, ~none), overtakes, UNSET)
        stream = stream._replace(frontier=int(time.min()))

    in_order = none.copy()
    in_order[quarantined_count:] = find_in_order(
        time[quarantined_count:], stream.position, policy.late_s
    )
    stream = stream._replace(frontier=int(time[in_order].max(initial=stream.frontier)))
    is_far = time > stream.position + policy.gap_s
    if is_far.any():
        overtakes += is_far * _count_later(in_order, candidates.partition)
    overtaken = overtakes >= MAX_OVERTAKES
    if (~overtaken & (time > stream.position + policy.late_s)).any():
        stream = stream._replace(frontier=_cross_gaps(posts.select(~overtaken), stream, policy))

    accepted = time <= stream.position + policy.late_s
    overtaken &= ~accepted
    # Once the wall clock has released a post, the stream has reached the time of that clock.
    frontier = max(stream.frontier, min(stream.wall_clock, int(time[accepted].max(initial=UNSET))))
    evicted = _find_evicted(posts, ~accepted & ~overtaken)
    return Screening(accepted, overtaken, evicted, overtakes, frontier)


def compute_quorum(author_count: int) -> int:
    """Return how many distinct authors confirm a gap that follows a day of `author_count` authors.

    >>> [compute_quorum(count) for count in (0, 10, 11, 190, 5000)]
    [1, 1, 2, 19, 20]
    """
    return max(1, min(MAX_QUORUM, math.ceil(author_count / AUTHORS_PER_VOTE)))


def _cross_gaps(posts: Activity, stream: StreamState, policy: Policy) -> int:
    """Return the frontier after every gap that `posts` confirm."""
    recent = stream.recent_authors
    posts = Activity.join(recent.select(recent.time <= stream.frontier), posts)
    posts = posts.select(np.argsort(posts.time, kind="stable"))
    times: list[int] = posts.time.tolist()
    authors: list[int] = posts.author.tolist()
    # A run has no step over `late_s`. A group has none over `gap_s`, and only a group can confirm.
    run_ends, group_ends = (
        [*(np.flatnonzero(np.diff(posts.time) > step_s) + 1).tolist(), len(times)]
        for step_s in (policy.late_s, max(policy))
    )
    while (start := bisect_right(times, stream.position + policy.late_s)) < len(times):
        last_day = slice(*(bisect_right(times, stream.frontier - age) for age in (DAY_S, 0)))
        quorum = compute_quorum(len(set(authors[last_day])))
        while start < len(times):
            stop = group_ends[bisect_right(group_ends, start)]
            needs_two_posts = times[start] > stream.position + policy.gap_s
            min_authors = 2 if needs_two_posts and times[start] == times[stop - 1] else 1
            if _has_distinct(authors, range(start, stop), max(quorum, min_authors)):
                break
            start = stop
        else:
            break
        stream = stream._replace(frontier=times[run_ends[bisect_right(run_ends, start)] - 1])
    return stream.frontier


def _has_distinct(values: list[int], indices: range, count: int) -> bool:
    """Return whether `values` has `count` distinct items at `indices`, reading only until then."""
    seen = set()
    for index in indices:
        seen.add(values[index])
        if len(seen) == count:
            return True
    return False


def _count_later(selected: Bools, partition: Ints) -> Ints:
    """Return, for each row, the number of later `selected` rows with the same `partition`."""
    order = np.argsort(partition, kind="stable")
    totals = np.cumsum(selected[order])
    last_rows = np.searchsorted(partition[order], partition[order], "right") - 1
    counts = np.empty(len(order), np.int64)
    counts[order] = totals[last_rows] - totals
    return counts


def _find_evicted(posts: Activity, quarantined: Bools) -> Bools:
    """Return the `quarantined` posts that exceed MAX_QUARANTINED_POSTS.

    The latest posts of the authors with the most go first, so a flood cannot displace a quorum.
    """
    evicted, rows = np.zeros_like(quarantined), np.flatnonzero(quarantined)
    if len(rows) > MAX_QUARANTINED_POSTS:
        rows = rows[np.lexsort((posts.time[rows], posts.author[rows]))]
        rank = np.arange(len(rows)) - np.searchsorted(posts.author[rows], posts.author[rows])
        evicted[rows[np.lexsort((posts.time[rows], rank))[MAX_QUARANTINED_POSTS:]]] = True
    return evicted
