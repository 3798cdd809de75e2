"""Risk queries, for the commands and the page. Every `user` is a stored id."""

from typing import Any

import msgspec

from broadstreet.core.timestamps import format_time, parse_time
from broadstreet.schema.events import RiskEvent, compute_event_probability, format_slacks
from broadstreet.store.checkpoint import read_checkpoint
from broadstreet.store.connection import Store
from broadstreet.store.forecast_view import has_forecast_history, read_forecast
from broadstreet.store.home_area_keys import has_home_area
from broadstreet.store.state_format import needs_migration
from broadstreet.store.windows import WindowStore
from broadstreet_models.digests import compute_digest
lazy from broadstreet_models.arrays import Ints
lazy from broadstreet_models.exposure.facts import join_facts

type Event = dict[str, Any]


def read_clock(store: Store) -> int | None:
    """Return the stream clock, or None before the first post."""
    value = store.client.get(store.format_key("clock"))
    return parse_time(value.decode()) if value else None


def read_latest_event(store: Store, user: str) -> Event | None:
    """Return the latest event of `user`, or None if they are well and every count is 0."""
    return next(iter(_read_events(store, [user])), None)


def read_current_forecast(store: Store, user: str) -> Event | None:
    """Return the forecast of `user`, unless the stream clock has passed its day."""
    forecast, clock = read_forecast(store, user), read_clock(store)
    is_current = forecast and format_time(clock or 0)[:10] <= forecast["day"]
    return forecast if is_current else None


def is_user_known(store: Store, user: str) -> bool:
    """Return whether a state, follow, visit, home area, report or forecast history is stored."""
    windows = WindowStore(store)
    return (
        any(store.client.exists(store.format_key(kind, user)) for kind in ("risk", "links"))
        or windows.history.contains_user(user)
        or has_home_area(store, user)
        or has_forecast_history(store, compute_digest(user))
        or windows.has_report(user)
        or (
            needs_migration(store)
            and any(user in visits.user for visits in windows.scan_cell_visits(user))
        )
    )


def read_user_risk(store: Store, user: str) -> Event:
    """Return the latest event of `user`, with `known` and `forecast` added.

    A user with no `risk:` key gets an event with no id and, unless known, no probability.
    """
    forecast = {"forecast": read_current_forecast(store, user)}
    if event := read_latest_event(store, user):
        return event | {"known": True} | forecast
    rules, clock, is_known = store.settings.rules, read_clock(store), is_user_known(store, user)
    baseline = compute_event_probability(rules, store.settings.curves, 0, 0)
    default_event = RiskEvent(
        id=None,
        user=user,
        as_of=None if clock is None else format_time(clock),
        level="none",
        probability=baseline if is_known else None,
        encounters=dict.fromkeys(format_slacks(rules), 0),
        sick_friends=0,
        sick_friends_unmet=0,
    )
    return msgspec.structs.asdict(default_event) | {"known": is_known} | forecast


def read_top_risks(store: Store, count: int) -> list[Event]:
    """Return the latest events of the `count` users who are most at risk."""
    users = store.client.zrevrange(store.format_key("at-risk"), 0, count - 1)
    return _read_events(store, [user.decode() for user in users])


def read_all_risks(store: Store) -> list[Event]:
    """Return the latest event of each user who has a `risk:` key, most at risk first."""
    events = _read_events(store, sorted(set(store.scan_key_suffixes("risk"))))
    return sorted(events, key=lambda event: -(event["probability"] or 0))


def read_visits(store: Store) -> tuple[list[str], Ints, Ints]:
    """Return the users, cells and times of the visits that the rules still use."""
    since = read_checkpoint(store).watermark - store.settings.rules.visit_retention_s
    chunks = WindowStore(store).scan_cell_visits()
    users, cells, times, _ = join_facts([chunk.select(chunk.time > since) for chunk in chunks])
    return users, cells, times


def _read_events(store: Store, users: list[str]) -> list[Event]:
    get = store.client.mget_nonatomic if store.is_cluster else store.client.mget
    keys = [store.format_key("risk", user) for user in users]
    chunks = (get(keys[start : start + 5000]) for start in range(0, len(keys), 5000))
    return [msgspec.json.decode(event) for chunk in chunks for event in chunk if event]
