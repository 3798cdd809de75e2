"""The rules of the per-message baseline: one post at a time, with a Redis call for each step."""

import json
import math

from broadstreet.core.timestamps import format_time
from broadstreet.store.follow_graph import FollowGraph
from broadstreet_models.grid import METERS_PER_DEGREE
from broadstreet_models.risk import compute_probability
from broadstreet_models.rules import DAY_S, HOUR_S


class PerMessageRules:
    """Takes posts in time order, with each second's sick posts first."""

    def __init__(self, store):
        self._redis, self._key, self._graph = store.client, store.format_key, FollowGraph(store)
        self._rules, self._curves = store.settings.rules, store.settings.curves
        self._area_m = store.settings.area_m
        self.events = []  # (topic, user, event), for the caller to send

    def add_post(self, now, user, sick, lat, lon):
        self.advance(now)
        area = "" if lat is None else _compute_square_id(lat, lon, self._area_m)
        self._redis.hincrby(self._key("areas", str(now // DAY_S)), f"{area}:{sick}")
        if sick:
            self._redis.zadd(self._key("reports", user), {now: now})
            for affected_user in (user, *self._read_friends(user)):
                self._schedule_refresh(affected_user, now, now + self._rules.sick_s)
        if lat is not None:
            self._add_visit(now, user, _compute_square_id(lat, lon, self._rules.cell_m))

    def advance(self, now):
        for member, due in self._redis.zrangebyscore(self._key("due"), 0, now, withscores=True):
            self._refresh(member.decode().split()[0], int(due))
            self._redis.zrem(self._key("due"), member)

    def _add_visit(self, now, user, cell):
        visitors, sick_visitors = self._key("visits", cell), self._key("sick-visits", cell)
        self._redis.zadd(visitors, {f"{user} {now}": now})
        if self._is_sick(user, now):
            self._redis.zadd(sick_visitors, {f"{user} {now}": now})
            for other, when in self._read_other_visits(visitors, user, now):
                self._schedule_refresh(
                    other, now, self._record_encounter(other, when, f"{user} {cell}", now)
                )
        sources = self._read_other_visits(sick_visitors, user, now)
        if ends := [
            self._record_encounter(user, now, f"{other} {cell}", when) for other, when in sources
        ]:
            self._schedule_refresh(user, now, ends[0])

    def _read_other_visits(self, window, user, now):
        found = self._redis.zrangebyscore(window, now - self._rules.slacks_s[-1], now)
        visits = (member.decode().split() for member in found)
        return [(other, int(when)) for other, when in visits if other != user]

    def _record_encounter(self, user, when, source, source_when):
        """Record an encounter, and return its expiry time."""
        for slack_s in self._rules.slacks_s:
            if abs(when - source_when) <= slack_s:
                encounter = {f"{source} {when // HOUR_S}": when}
                self._redis.zadd(self._key("encounters", str(slack_s), user), encounter, gt=True)
        return when + self._rules.window_s

    def _schedule_refresh(self, user, now, expires_at):
        self._redis.zadd(self._key("due"), {f"{user} {expires_at}": expires_at})
        self._refresh(user, now)

    def _refresh(self, user, now):
        key, risk = self._key("risk", user), self._compute_risk(user, now)
        before = json.loads(self._redis.get(key) or "{}")
        if risk.items() <= before.items():
            return
        event = {"schema": 1, "id": f"{user}:{now}", "user": user, "as_of": format_time(now)} | risk
        self.events.append(("risk", user, event))
        if risk["level"] != before.get("level", "none"):
            kind = "cleared" if risk["level"] in ("none", "sick") else "raised"
            self.events.append(("alerts", user, event | {"kind": kind}))
        if risk["level"] == "none" and not any(risk["encounters"].values()):
            self._redis.delete(key)
        else:
            self._redis.set(key, json.dumps(event))

    def _compute_risk(self, user, now):
        since, curves = now - self._rules.window_s + 1, self._curves
        encounters_by_slack = {
            f"{s // HOUR_S}h": self._redis.zrangebyscore(
                self._key("encounters", str(s), user), since, now
            )
            for s in self._rules.slacks_s
        }
        near = {encounter.decode().split()[0] for encounter in encounters_by_slack["1h"]}
        friends = {friend for friend in self._read_friends(user) if self._is_sick(friend, now)}
        sick_probability = compute_probability(
            len(encounters_by_slack["1h"]), len(friends), 1, curves
        )
        sick = self._is_sick(user, now)
        levels = {
            "sick": sick,
            "high": sick_probability >= curves.high,
            "elevated": sick_probability >= curves.elevated,
            "exposed": near or friends,
        }
        return {
            "level": next(filter(levels.get, levels), "none"),
            "probability": None if sick else round(sick_probability, 6),
            "encounters": {
                slack: len(encounters) for slack, encounters in encounters_by_slack.items()
            },
            "sick_friends": len(friends),
            "sick_friends_unmet": len(friends - near),
        }

    def _is_sick(self, user, now):
        return self._redis.zcount(self._key("reports", user), now - self._rules.sick_s + 1, now) > 0

    def _read_friends(self, user):
        return self._graph.read_friends([user])[0]


def _compute_square_id(lat, lon, size_m):
    row = math.floor(lat * METERS_PER_DEGREE / size_m)
    narrowing = math.cos(math.radians((row + 0.5) * size_m / METERS_PER_DEGREE))
    return f"{row}:{math.floor(lon * METERS_PER_DEGREE * narrowing / size_m)}"
