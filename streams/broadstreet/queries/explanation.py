"""Why a user has their level. The result names no other user."""

from collections import defaultdict
from typing import Any

import numpy as np

from broadstreet.core.timestamps import format_time
from broadstreet.queries.colocations import Colocations, Encounter, describe_cells
from broadstreet.queries.risk_queries import read_clock, read_user_risk
from broadstreet.schema.events import format_slacks
from broadstreet.store.connection import Store
from broadstreet.store.windows import WindowStore
from broadstreet_models.exposure.facts import RECOVERY, REPORT, Facts
from broadstreet_models.rules import HOUR_S

type SickIntervals = dict[str, list[tuple[int, int]]]


def explain_risk(store: Store, user: str, *, include_cells: bool) -> dict[str, Any]:
    """Return `read_user_risk` for the stored id `user`, with `sick_until` and `encounter_details`.

    Each encounter has the narrowest `slack` that it meets, and `expires` for that slack.
    """
    rules, now = store.settings.rules, read_clock(store) or 0
    colocations = Colocations(store, user, now - rules.window_s + 1, now, rules.slacks_s[-1])
    intervals = _read_sick_intervals(store, {user, *colocations.nearby.user}, now)
    sick_visits = _select_sick_visits(colocations.nearby, intervals)
    encounters: dict[Encounter, tuple[str, int]] = {}
    for slack, slack_s in zip(format_slacks(rules), rules.slacks_s, strict=True):
        for encounter, time in colocations.find_encounters(sick_visits, slack_s).items():
            encounters.setdefault(encounter, (slack, time + rules.window_s))

    # The order must not depend on who the other users are.
    rows = sorted(
        (hour, expiry, slack, cell) for (_, cell, hour), (slack, expiry) in encounters.items()
    )
    details: list[dict[str, Any]] = [
        {"hour": format_time(hour * HOUR_S), "slack": slack, "expires": format_time(expiry)}
        for hour, expiry, slack, _ in rows
    ]
    if include_cells:
        cells = describe_cells([cell for *_, cell in rows], rules.cell_m)
        details = [detail | cell for detail, cell in zip(details, cells, strict=True)]
    sick_until = max((end for _, end in intervals.get(user, ())), default=now)
    return read_user_risk(store, user) | {
        "sick_until": format_time(sick_until) if sick_until > now else None,
        "encounter_details": details,
    }


def _read_sick_intervals(store: Store, users: set[str], now: int) -> SickIntervals:
    """Return the half-open intervals in which each of `users` is sick, by the posts up to `now`."""
    facts = WindowStore(store).read_reports(users)
    facts = facts.select(facts.time <= now)
    rows = sorted(zip(facts.time.tolist(), facts.cell.tolist(), facts.user, strict=True))
    intervals: SickIntervals = defaultdict(list)
    # A recovery sorts before a report of the same time, which it does not end.
    for time, cell, user in rows:
        if cell == REPORT:
            intervals[user].append((time, time + store.settings.rules.sick_s))
        elif cell == RECOVERY:
            intervals[user] = [(start, min(end, time)) for start, end in intervals[user]]
        else:
            intervals[user].append((time - (RECOVERY - cell), time))
    return intervals


def _select_sick_visits(visits: Facts, intervals: SickIntervals) -> Facts:
    is_sick = [
        any(start <= time < end for start, end in intervals.get(user, ()))
        for user, time in zip(visits.user, visits.time.tolist(), strict=True)
    ]
    return visits.select(np.array(is_sick, np.bool_))
