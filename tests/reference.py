"""A brute-force implementation of docs/rules.md, which shares no code with the product."""

import math
from collections import defaultdict
from datetime import UTC, datetime

HOUR = 3600
SLACKS = {"1h": HOUR, "4h": 4 * HOUR, "12h": 12 * HOUR}
FIELDS = ("level", "probability", "encounters", "sick_friends", "sick_friends_unmet")
RANK = {"exposed": 1, "elevated": 2, "high": 3}


def parse_time(text):
    """Return the Unix time of the ISO 8601 `text`."""
    return int(datetime.fromisoformat(text).timestamp())


def format_time(time):
    """Format the Unix `time` as events do."""
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def compute_cell(lat, lon):
    """Return the row and column of the 100 m cell that contains a point."""
    row = math.floor(lat * 111320 / 100)
    middle = math.radians((row + 0.5) * 100 / 111320)
    return row, math.floor(lon * 111320 * math.cos(middle) / 100)


def compute_probability(encounter_count, sick_friend_count):
    """Return the probability of being sick tomorrow."""
    from_encounters = min(1, 0.011 * math.exp(min(0.055 * encounter_count, 50)))
    from_friends = min(1, 0.003 * math.exp(min(0.413 * sick_friend_count, 50)))
    return 1 - (1 - from_encounters) * (1 - from_friends) / (1 - 0.003)


def extract_risk(event):
    """Return the fields of `event` that `Reference.compute_state` also returns."""
    return {field: event[field] for field in FIELDS}


def select_latest_revisions(posts):
    """Return the `posts` that no higher revision of the same user and id replaces."""
    latest = defaultdict(int)
    for post in posts:
        key = post["user"], post.get("id")
        latest[key] = max(latest[key], post.get("revision", 0))
    return [
        post for post in posts if post.get("revision", 0) == latest[post["user"], post.get("id")]
    ]


class Reference:
    """`posts` are plain posts with a `sick` verdict. `friends` are pairs who follow each other."""

    def __init__(self, posts, friends=()):
        self.reports, self.visits, self.friends = defaultdict(list), [], defaultdict(set)
        self.onsets, self.recoveries = defaultdict(list), defaultdict(list)
        self.times = [parse_time(post["time"]) for post in posts]
        for post in select_latest_revisions(posts):
            user, time = post["user"], parse_time(post["time"])
            if post.get("sick"):
                self.reports[user].append(time)
            if "onset" in post:
                self.onsets[user].append((parse_time(post["onset"]), time))
            if post.get("recovered"):
                self.recoveries[user].append(time)
            if "lat" in post:
                self.visits.append((user, compute_cell(post["lat"], post["lon"]), time))
        for user, other in friends:
            self.friends[user].add(other)
            self.friends[other].add(user)

    @property
    def newest(self):
        return max(self.times)

    def is_sick(self, user, time, now=None):
        """Return whether `user` was sick at `time`, by the posts up to `now`, or up to `time`."""
        now = time if now is None else now
        return any(
            report_time <= time < report_time + 48 * HOUR
            and not any(report_time < each <= time for each in self.recoveries.get(user, ()))
            for report_time in self.reports.get(user, ())
        ) or any(
            onset <= time < report_time <= now for onset, report_time in self.onsets.get(user, ())
        )

    def compute_state(self, now=None):
        """Return the risk at `now` of each user who is sick or has a count above 0."""
        now = self.newest if now is None else now
        sick_visits = defaultdict(list)
        for user, cell_id, time in self.visits:
            if now - 36 * HOUR < time <= now and self.is_sick(user, time, now):
                sick_visits[cell_id].append((user, time))
        encounters = defaultdict(lambda: {name: set() for name in SLACKS})
        for user, cell_id, time in self.visits:
            if now - 24 * HOUR < time <= now:
                for other, other_time in sick_visits.get(cell_id, ()):
                    for name, slack in SLACKS.items():
                        if other != user and abs(time - other_time) <= slack:
                            encounters[user][name].add((other, cell_id, time // HOUR))

        sick = {user for user in self.reports if self.is_sick(user, now)}
        state = {}
        for user in {
            *encounters,
            *sick,
            *(friend for each in sick for friend in self.friends[each]),
        }:
            sick_friends = self.friends[user] & sick
            encounter_count, sick_friend_count = len(encounters[user]["1h"]), len(sick_friends)
            p = compute_probability(encounter_count, sick_friend_count)
            level = "exposed" if encounter_count or sick_friend_count else "none"
            level = "high" if p >= 0.10 else "elevated" if p >= 0.022 else level
            state[user] = {
                "level": "sick" if user in sick else level,
                "probability": None if user in sick else round(p, 6),
                "encounters": {name: len(found) for name, found in encounters[user].items()},
                "sick_friends": sick_friend_count,
                "sick_friends_unmet": len(
                    sick_friends - {other for other, _, _ in encounters[user]["1h"]}
                ),
            }
        return state


def derive_state(events, now=None):
    """Return the state that risk `events` imply at `now`, as `Reference.compute_state` does."""
    latest = {}
    for event in deduplicate_events(events):
        if now is None or event["as_of"] <= format_time(now):
            latest[event["user"]] = event
    return {
        user: extract_risk(event)
        for user, event in latest.items()
        if event["level"] != "none" or any(event["encounters"].values())
    }


def derive_alerts(events):
    """Return, for each user, the (kind, level) of each alert that risk `events` require."""
    alerts, peak = defaultdict(list), defaultdict(int)
    for event in deduplicate_events(events):
        user, rank = event["user"], RANK.get(event["level"], 0)
        if rank > peak[user] or (peak[user] and not rank):
            alerts[user].append(("raised" if rank else "cleared", event["level"]))
            peak[user] = rank
    return dict(alerts)


def check_alerts(alerts, state, now):
    """Assert that exactly the at-risk users in `state` have an episode at their level or above."""
    last = {alert["user"]: alert for alert in alerts if alert["as_of"] <= format_time(now)}
    raised = {user: RANK[each["level"]] for user, each in last.items() if each["kind"] == "raised"}
    at_risk = {user: RANK[risk["level"]] for user, risk in state.items() if risk["level"] in RANK}
    assert raised.keys() == at_risk.keys()
    assert all(raised[user] >= rank for user, rank in at_risk.items())


def deduplicate_events(events):
    """Return `events` without those that repeat an earlier `id`."""
    first = {}
    for event in events:
        first.setdefault(event["id"], event)
    return list(first.values())
