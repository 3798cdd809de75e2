"""The quarantine's result for a whole file, in memory that does not grow with its posts."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from broadstreet_models.arrays import Ints
from broadstreet_models.event_time.quarantine import (
    Activity,
    Candidates,
    Policy,
    StreamState,
    screen_posts,
)


class Outcome(NamedTuple):
    """The result of sending posts to the workers in time order."""

    frontier: int
    quarantined_count: int  # all of these are later than `frontier`


class ActivitySummary:
    """Keeps, of each interval of `policy.late_s`, only the posts that the quarantine depends on.

    No gap fits inside an interval, so those are its first post and its most recent authors' last.

    >>> summary = ActivitySummary(Policy(late_s=30, gap_s=900))
    >>> summary.add(np.append(np.arange(50), [500, 501]), np.append(np.arange(50), [7, 7]))
    >>> summary.screen(StreamState())
    Outcome(frontier=49, quarantined_count=2)
    """

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._post_counts: Counter[int] = Counter()
        self._parts: list[Activity] = []
        self._row_count, self._max_row_count = 0, 100_000

    def add(self, time: Ints, author: Ints) -> None:
        """Add posts in any order. `author` holds a hash of each post's author."""
        intervals, counts = np.unique(time // self._policy.late_s, return_counts=True)
        self._post_counts.update(dict(zip(intervals.tolist(), counts.tolist(), strict=True)))
        self._parts.append(Activity(time.copy(), author.copy()))
        self._row_count += len(time)
        if self._row_count > self._max_row_count:
            self._max_row_count = max(self._max_row_count, 2 * len(self._compact().time))

    def screen(self, stream: StreamState) -> Outcome:
        """Return the result of sending all the posts, in time order, to an idle `stream`."""
        posts = self._compact()
        partition = np.zeros(len(posts.time), np.int64)
        candidates = Candidates(posts, partition, overtakes=partition[:0])
        screening = screen_posts(candidates, stream, self._policy, idle=True)
        intervals = np.unique(posts.time[~screening.accepted] // self._policy.late_s).tolist()
        return Outcome(screening.frontier, sum(map(self._post_counts.__getitem__, intervals)))

    def _compact(self) -> Activity:
        """Reduce the stored posts to the necessary ones, and return those in time order."""
        posts = Activity.join(*self._parts)
        order = np.argsort(posts.time, kind="stable")
        starts = np.flatnonzero(np.diff(posts.time[order] // self._policy.late_s)) + 1
        parts: list[Activity] = []
        for rows in np.split(order, starts):
            recent = posts.select(rows[1:]).select_recent_authors()
            parts += posts.select(rows[:1]), Activity(recent.time[::-1], recent.author[::-1])
        posts = Activity.join(*parts)
        self._parts, self._row_count = [posts], len(posts.time)
        return posts
