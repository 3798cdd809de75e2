"""Every user's true counts at a midnight, computed from whole arrays and not incrementally.

It shares no code with the worker, so each checks the other.
"""

import numpy as np

from broadstreet_models.arrays import Bools, Ints, Records
from broadstreet_models.census import CENSUS
from broadstreet_models.city.posts import Posts
from broadstreet_models.grid import compute_cells
from broadstreet_models.rules import DAY_S, HOUR_S, Rules

_NEVER = -(1 << 40)
_VISIT = np.dtype([("person", "<i8"), ("cell", "<i8"), ("time", "<i8"), ("sick", "?")])


class GroundTruth:
    """Holds recent visits and reports. Each method's `now` must follow the last added post."""

    def __init__(self, people: int, friendships: Ints, rules: Rules) -> None:
        self._people, self._rules = people, rules
        self._person, self._friend = np.concatenate([friendships, friendships[:, ::-1]]).T
        self._last_report: Ints = np.full(people, _NEVER)
        self._last_visit: Ints = np.full(people, _NEVER)
        self._hours: list[Records] = []

    def add_posts(self, hour: Posts) -> None:
        """Add the posts of the next `hour`."""
        located = ~np.isnan(hour.lat)
        visits = np.empty(located.sum(), _VISIT)
        visits["person"], visits["time"] = hour.person[located], hour.time[located]
        visits["cell"] = compute_cells(hour.lat[located], hour.lon[located], self._rules.cell_m)
        visits["sick"] = self._is_author_sick(hour)[located]
        np.maximum.at(self._last_visit, visits["person"], visits["time"])
        np.maximum.at(self._last_report, hour.person[hour.sick], hour.time[hour.sick])
        kept = (self._rules.window_s + self._rules.slacks_s[-1]) // HOUR_S + 1
        self._hours = [*self._hours[-kept:], visits]

    def is_sick(self, now: int) -> Bools:
        return now < self._last_report + self._rules.sick_s

    def has_recent_visit(self, now: int) -> Bools:
        """Return which users have a visit in the window."""
        return self._last_visit > now - self._rules.window_s

    def count_encounters(self, now: int, slack_s: int) -> Ints:
        return self._count_by_user(self._find_encounters(now, slack_s)[0])

    def count_sick_friends(self, now: int) -> Ints:
        return self._count_by_user(self._person[self.is_sick(now)[self._friend]])

    def build_census_rows(self, now: int) -> Records:
        """Return a CENSUS row for each user, with no outcome. `people` is 0 if not counted."""
        rows = np.zeros(self._people, CENSUS)
        rows["day"] = now // DAY_S - 1
        encounters = [self._find_encounters(now, slack_s) for slack_s in self._rules.slacks_s]
        rows["encounters"] = np.column_stack(
            [self._count_by_user(person) for person, _ in encounters]
        )
        rows["sick_friends"] = self.count_sick_friends(now)
        is_friend_sick = self.is_sick(now)[self._friend]
        person, friend = self._person[is_friend_sick], self._friend[is_friend_sick]
        has_met = np.isin(person << 32 | friend, encounters[0][0] << 32 | encounters[0][1])
        rows["sick_friends_unmet"] = self._count_by_user(person[~has_met])
        rows["friends"] = self._count_by_user(self._person)
        visits = np.concatenate([np.empty(0, _VISIT), *self._hours])
        in_window = visits["time"] > now - self._rules.window_s
        rows["post_count"] = self._count_by_user(visits["person"][in_window])
        rows["report_ratio"] = 1
        rows["people"] = self.has_recent_visit(now) & ~self.is_sick(now)
        return rows

    def _is_author_sick(self, hour: Posts) -> Bools:
        sick: Bools = hour.time < self._last_report[hour.person] + self._rules.sick_s
        if hour.sick.any():
            keys = hour.person << 32 | hour.time
            reports = np.concatenate([[_NEVER], np.sort(keys[hour.sick])])
            latest = reports[np.searchsorted(reports, keys, side="right") - 1]
            sick |= keys - latest < self._rules.sick_s
        return sick

    def _find_encounters(self, now: int, slack_s: int) -> tuple[Ints, Ints]:
        """Return the visitor and the sick user of each encounter."""
        visits = np.concatenate([np.empty(0, _VISIT), *self._hours])
        person, time = visits["person"], visits["time"]
        cell = _factorize_keys(visits["cell"])
        recent = np.flatnonzero(time > now - self._rules.window_s)
        visit, source = _find_close_pairs(
            cell << 32 | time, recent, np.flatnonzero(visits["sick"]), slack_s
        )
        # A stay is one user in one cell in one hour. It meets each sick user once.
        stay = _factorize_keys(
            _factorize_keys(person[visit] << 32 | cell[visit]) << 32 | time[visit] // HOUR_S
        )
        _, first_rows = np.unique(stay << 32 | person[source], return_index=True)
        visitor, sick_user = person[visit[first_rows]], person[source[first_rows]]
        return visitor[visitor != sick_user], sick_user[visitor != sick_user]

    def _count_by_user(self, people: Ints) -> Ints:
        return np.bincount(people, minlength=self._people)


def add_outcomes(rows: Records, hour: Posts) -> None:
    """Count the posts of `hour` in `rows`, which `build_census_rows` gave at the day's start."""
    first_report = np.where(rows["fell_sick"] > 0, _NEVER, -_NEVER)
    np.minimum.at(first_report, hour.person[hour.sick], hour.time[hour.sick])
    is_at_risk = ~np.isnan(hour.lat) & (hour.time < first_report[hour.person])
    is_new_case = np.abs(first_report) != -_NEVER
    rows["posts_at_risk"] += np.bincount(hour.person[is_at_risk], minlength=len(rows)) + is_new_case
    rows["fell_sick"] += is_new_case


def _factorize_keys(keys: Ints) -> Ints:
    """Return dense indexes that are equal where `keys` are."""
    return np.unique(keys, return_inverse=True)[1]


def _find_close_pairs(keys: Ints, left: Ints, right: Ints, margin: int) -> tuple[Ints, Ints]:
    """Return each pair of an index in `left` and one in `right` with keys within `margin`."""
    left = left[np.argsort(keys[left])]
    first = np.searchsorted(keys[left], keys[right] - margin)
    sizes = np.searchsorted(keys[left], keys[right] + margin, side="right") - first
    ranges = np.arange(sizes.sum()) + np.repeat(first - np.cumsum(sizes) + sizes, sizes)
    return left[ranges], np.repeat(right, sizes)
