"""The time range of the posts, its gaps and its outliers."""

from collections import Counter

import numpy as np

from broadstreet.core.timestamps import format_time
from broadstreet.inspection.results import Gap, TimeRange
from broadstreet.settings import Settings
from broadstreet_models.arrays import Ints
from broadstreet_models.event_time.quarantine import Policy, StreamState
from broadstreet_models.event_time.summary import ActivitySummary
from broadstreet_models.rules import DAY_S, HOUR_S

GAP_HOURS = 6

_MAX_LISTED = 5
_MAX_OUTLIER_SHARE = 0.001


class HourlyHistogram:
    """The number of posts in each hour that has any, and the times of the first and last."""

    def __init__(self, settings: Settings) -> None:
        self._policy = Policy.from_units(settings.late_hours, settings.gap_days)
        self._activity = ActivitySummary(self._policy)
        self._posts: Counter[int] = Counter()
        self._first: dict[int, int] = {}
        self._last: dict[int, int] = {}

    def add(self, times: Ints, authors: Ints) -> None:
        """Add posts by their `times` and the hashes of their `authors`."""
        self._activity.add(times, authors)
        times = np.sort(times)
        hours, starts, counts = np.unique(times // HOUR_S, return_index=True, return_counts=True)
        columns = (hours, counts, times[starts], times[starts + counts - 1])
        for hour, count, first, last in zip(*(column.tolist() for column in columns), strict=True):
            self._posts[hour] += count
            self._first[hour] = min(first, self._first.get(hour, first))
            self._last[hour] = max(last, self._last.get(hour, last))

    def compute_time_range(self) -> TimeRange:
        """Return the time range without its strays.

        A stray is a post that the quarantine would not accept, or one of a tiny share of posts
        that lie more than GAP_DAYS before the next.
        """
        if not self._posts:
            return TimeRange()
        hours = sorted(self._posts)
        posts, first, last = (
            np.array([column[hour] for hour in hours])
            for column in (self._posts, self._first, self._last)
        )
        is_outlier = first > self._activity.screen(StreamState()).frontier
        cluster = np.cumsum(np.append(False, first[1:] - last[:-1] > self._policy.gap_s))
        size = np.bincount(cluster, posts * ~is_outlier)[cluster]
        is_tiny = (size <= max(1, posts.sum() * _MAX_OUTLIER_SHARE)) & (size < size.max())
        is_outlier |= is_tiny & (cluster < cluster[~is_outlier][-1])
        time_range = _build_time_range(first[~is_outlier], last[~is_outlier])
        time_range.stray_count = int(posts[is_outlier].sum())
        time_range.stray_dates = list(map(format_time, first[is_outlier][:_MAX_LISTED].tolist()))
        return time_range


def _build_time_range(first: Ints, last: Ints) -> TimeRange:
    gap_hours = (first[1:] - last[:-1]) / HOUR_S
    gaps = np.flatnonzero(gap_hours >= GAP_HOURS)
    longest = gaps[np.argsort(-gap_hours[gaps], kind="stable")[:_MAX_LISTED]]
    return TimeRange(
        first=format_time(first[0]),
        last=format_time(last[-1]),
        days=round(float(last[-1] - first[0]) / DAY_S, 2),
        gap_count=len(gaps),
        longest_gaps=[
            Gap(
                format_time(last[index]),
                format_time(first[index + 1]),
                round(float(gap_hours[index]), 1),
            )
            for index in longest
        ],
    )
