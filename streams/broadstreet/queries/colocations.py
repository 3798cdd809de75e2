"""Finding who was in a user's cells at about the same time, for `explain` and `trace`."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from broadstreet.core.errors import UserError
from broadstreet.store.connection import Store
from broadstreet.store.state_format import FORMAT, needs_migration
from broadstreet.store.windows import WindowStore
from broadstreet_models import grid
from broadstreet_models.exposure.facts import Facts
from broadstreet_models.rules import HOUR_S


class Encounter(NamedTuple):
    """The unit that docs/rules.md counts. `hour` is that of the queried user's visit."""

    other_user: str
    cell: int
    hour: int


class Colocations:
    """The visits of `user` with `since <= time <= until`, and others' visits to the same cells.

    `nearby` holds at least the others' visits up to `until` within `max_slack_s` of one.
    """

    def __init__(self, store: Store, user: str, since: int, until: int, max_slack_s: int) -> None:
        require_history(store)
        windows = WindowStore(store)
        visits = windows.read_user_visits([user], since)
        self._times_by_cell = defaultdict[int, list[int]](list)
        for time, cell in sorted(zip(visits.time.tolist(), visits.cell.tolist(), strict=True)):
            if time <= until:
                self._times_by_cell[cell].append(time)
        nearby = windows.read_cell_visits(
            {
                cell: (times[0] - max_slack_s, min(times[-1] + max_slack_s, until))
                for cell, times in self._times_by_cell.items()
            }
        )
        self.nearby = nearby.select(np.array([name != user for name in nearby.user], np.bool_))

    def find_encounters(self, others: Facts, slack_s: int) -> dict[Encounter, int]:
        """Map each encounter with `others`, a subset of `nearby`, to the user's last time in it."""
        encounters: dict[Encounter, int] = {}
        rows = zip(others.user, others.cell.tolist(), others.time.tolist(), strict=True)
        for other_user, cell, other_time in rows:
            times = self._times_by_cell[cell]
            end = bisect_right(times, other_time + slack_s)
            while end and (time := times[end - 1]) >= other_time - slack_s:
                encounter = Encounter(other_user, cell, time // HOUR_S)
                encounters[encounter] = max(time, encounters.get(encounter, time))
                end = bisect_left(times, encounter.hour * HOUR_S, hi=end)
        return encounters


def describe_cells(cells: list[int], cell_m: float) -> list[dict[str, Any]]:
    """Return each of `cells` as `cell`, the `row:column` of its key, and its center."""
    packed = np.array(cells, np.int64)
    columns = *grid.unpack_cells(packed), *grid.compute_centers(packed, cell_m)
    return [
        {"cell": f"{row}:{column}", "lat": round(lat, 5), "lon": round(lon, 5)}
        for row, column, lat, lon in zip(*(values.tolist() for values in columns), strict=True)
    ]


def require_history(store: Store) -> None:
    """Raise `UserError` if the state predates the visit history."""
    if needs_migration(store):
        raise UserError(f"the state is not yet in format {FORMAT}; start a worker to migrate it")
