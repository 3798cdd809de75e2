"""Each user's home area, chosen by a streaming vote in which each day of visits counts once.

Boyer and Moore's majority vote runs at two levels: `region_lead` decides whether the user has moved
away, and `area_lead` which area of the region is home. So a trip does not replace the home of a
user who commutes between two neighboring areas.
"""

from collections.abc import Iterable

import numpy as np

from broadstreet_models import grid
from broadstreet_models.arrays import Bools, Floats, Ints, Records
from broadstreet_models.jit import kernel
from broadstreet_models.rules import DAY_S

AREA_M = 20_000
EARTH_RADIUS_KM = 6371.0

HOME = np.dtype(
    [
        ("user", "<i8"),  # a digest
        ("row", "<i2"),  # of the area, on the grid of AREA_M
        ("column", "<i2"),
        ("day", "<i4"),  # the last day that voted, in days since 1970
        ("region_lead", "i1"),
        ("area_lead", "i1"),
    ]
)
"""Arrays of these are sorted by user, with one row for each."""

_REGION_KM = 50
_MAX_LEAD = 14  # so that a move is followed within about two weeks of visits


def compute_daily_votes(days: Ints, users: Ints, lat: Floats, lon: Floats) -> Records:
    """Return the area that each user visited most on each day, as HOME rows.

    The rows are sorted by user and day. The order of the visits has no effect.
    """
    rows, columns = grid.unpack_cells(grid.compute_cells(lat, lon, AREA_M))
    order = np.lexsort((columns, rows, days, users))
    days, users, rows, columns = days[order], users[order], rows[order], columns[order]
    starts = _find_run_starts(users, days, rows, columns)
    visits = np.diff(starts, append=len(users))
    ranked = starts[np.lexsort((-visits, days[starts], users[starts]))]
    top_rows = ranked[_find_run_starts(users[ranked], days[ranked])]
    votes = np.ones(len(top_rows), HOME)
    votes["user"], votes["day"] = users[top_rows], days[top_rows]
    votes["row"], votes["column"] = rows[top_rows], columns[top_rows]
    return votes


def count_votes(previous_homes: Iterable[Records], votes: Records) -> Records:
    """Return the voters' homes after `votes`, starting from their rows in `previous_homes`.

    A day that a home has already counted is ignored.
    """
    first_rows = _find_run_starts(votes["user"])
    found = [
        (homes, *find_users(homes, votes["user"][first_rows]))
        for homes in previous_homes
        if len(homes)
    ]
    rows = np.concatenate([*(homes[index[is_found]] for homes, index, is_found in found), votes])
    rows = rows[np.argsort(rows["user"], kind="stable")]
    _apply_votes(rows, convert_to_cartesian(*compute_centers(rows)))
    return rows[np.roll(_find_run_starts(rows["user"]), -1) - 1]  # each user's last


def apply_visits(homes: Records, users: Ints, times: Ints, lat: Floats, lon: Floats) -> Records:
    """Return `homes` updated with these visits. A day includes the midnight that ends it."""
    return merge_homes(
        homes, count_votes([homes], compute_daily_votes((times - 1) // DAY_S, users, lat, lon))
    )


def merge_homes(homes: Records, newer: Records) -> Records:
    """Return the union of `homes` and `newer`. For a user in both, `newer` takes precedence."""
    kept = remove_users(homes, newer["user"])
    return np.insert(kept, np.searchsorted(kept["user"], newer["user"]), newer)


def remove_users(homes: Records, users: Ints) -> Records:
    """Return `homes` without the rows of the digests in `users`."""
    index, is_found = find_users(homes, users)
    return np.delete(homes, index[is_found])


def find_users(homes: Records, users: Ints) -> tuple[Ints, Bools]:
    """Return the row in `homes` of each of `users`, and whether that row is theirs."""
    index = np.searchsorted(homes["user"], users)
    is_found = index < len(homes)
    is_found[is_found] = homes["user"][index[is_found]] == users[is_found]
    return index, is_found


def compute_centers(homes: Records) -> tuple[Floats, Floats]:
    """Return the latitude and longitude of the center of each home's area."""
    cells = grid.pack_cells(homes["row"].astype(np.int64), homes["column"].astype(np.int64))
    return grid.compute_centers(cells, AREA_M)


def convert_to_cartesian(lat: Floats, lon: Floats) -> Floats:
    """Return rows of x, y and z in km from the Earth's center, for cheap distances."""
    lat, lon = np.radians(lat), np.radians(lon)
    axes = np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)
    return np.asarray(EARTH_RADIUS_KM * np.stack(axes, axis=-1))


def convert_to_degrees(points: Floats) -> tuple[Floats, Floats]:
    """Return the latitude and longitude of each of the Cartesian `points`."""
    x, y, z = points.T
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


@kernel
def _apply_votes(rows: Records, points: Floats) -> None:
    """Replace each of `rows` but a user's first, and its point, with the home after that vote."""
    for index in range(1, len(rows)):
        home, vote = rows[index - 1], rows[index]
        if home["user"] != vote["user"]:
            continue
        distance_km2 = 0.0
        for axis in range(3):
            distance_km2 += (points[index, axis] - points[index - 1, axis]) ** 2
        region_lead, area_lead = int(home["region_lead"]), int(home["area_lead"])
        if vote["day"] <= home["day"]:
            vote["day"] = home["day"]
        elif distance_km2 > _REGION_KM**2:
            region_lead -= 1
        else:
            region_lead += 1
            area_lead += 1 if distance_km2 < 1 else -1
        if region_lead < 0:
            continue
        vote["region_lead"] = min(region_lead, _MAX_LEAD)
        if area_lead >= 0:
            vote["row"], vote["column"] = home["row"], home["column"]
            vote["area_lead"] = min(area_lead, _MAX_LEAD)
            for axis in range(3):
                points[index, axis] = points[index - 1, axis]


def _find_run_starts(*columns: Ints) -> Ints:
    """Return the indexes at which any of `columns` differs from the previous row."""
    is_start = np.zeros(len(columns[0]), np.bool_)
    is_start[:1] = True
    for column in columns:
        is_start[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(is_start)
