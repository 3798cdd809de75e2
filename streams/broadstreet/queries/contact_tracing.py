"""Who shared a cell with a user, whether or not either was sick."""

from collections import Counter
from typing import Any

from broadstreet.core.errors import UserError
from broadstreet.core.timestamps import format_time
from broadstreet.queries.colocations import Colocations, describe_cells
from broadstreet.store.checkpoint import read_checkpoint
from broadstreet.store.connection import Store


def read_trace_range(store: Store) -> tuple[int, int]:
    """Return the first and last time that can be traced. Raises `UserError` if tracing is off."""
    if not store.settings.trace_s:
        raise UserError("tracing is off, because BROADSTREET_TRACE_DAYS=0")
    newest = read_checkpoint(store).newest
    return max(0, newest - store.settings.trace_s), newest


def trace_contacts(
    store: Store, user: str, since: int, until: int, slack_s: int
) -> list[dict[str, Any]]:
    """Return who was within `slack_s` of a visit of `user` from `since` to `until`, latest first.

    `user` and each result's `user` are stored ids. `encounters` counts distinct cells and hours.
    """
    colocations = Colocations(store, user, since, until, slack_s)
    encounters = colocations.find_encounters(colocations.nearby, slack_s)
    counts = Counter(encounter.other_user for encounter in encounters)
    rows = sorted((-time, other_user, cell) for (other_user, cell, _), time in encounters.items())
    latest: dict[str, tuple[int, int]] = {}
    for negated_time, other_user, cell in rows:
        latest.setdefault(other_user, (-negated_time, cell))
    cells = describe_cells([cell for _, cell in latest.values()], store.settings.cell_m)
    return [
        {
            "user": other_user,
            "encounters": counts[other_user],
            "last_met": format_time(time),
            **cell,
        }
        for (other_user, (time, _)), cell in zip(latest.items(), cells, strict=True)
    ]
