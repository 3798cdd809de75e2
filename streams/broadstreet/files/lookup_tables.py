"""Small tables that are read whole: a cohort, and users' homes."""

from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from broadstreet.files.column_mapping import TableSchema
from broadstreet.files.input_stream import InputStream
from broadstreet.files.read_context import ReadContext
from broadstreet.files.tables import read_table
from broadstreet.schema.validation_errors import RowError
from broadstreet_models.arrays import Floats

_USERS = TableSchema(required=(("user",), ("id",)), headerless=True, is_mappable=False)
_HOMES = TableSchema(required=(("user", "lat", "lon"), ("user", "place")))


class HomeList(NamedTuple):
    """Points if the file has them, else names of places. A user may be listed twice."""

    user: list[str]
    lat: Floats  # NaN where `place` is given
    lon: Floats
    place: list[str]  # "" where a point is given


def read_users(path: Path, context: ReadContext) -> list[str]:
    """Read the ids in the file `path`: a `user` column, or one id a line."""
    users: list[str] = []
    for rows in read_table(InputStream(path, context), _USERS):
        ids = rows.read_ids("user" if "user" in rows.cells else "id")
        users += compress(ids, rows.reject_invalid())
    return users


def read_homes(path: Path, context: ReadContext) -> HomeList:
    """Read each user's point or place name from the file `path`."""
    users: list[str] = []
    places: list[str] = []
    points = [np.empty((2, 0))]
    for rows in read_table(InputStream(path, context), _HOMES):
        ids = rows.read_ids("user")
        if rows.cells.keys() >= {"lat", "lon"}:
            point, names = np.array(rows.read_required_points()), [""] * len(rows)
            rows.add_errors(
                (point[0] == 0) & (point[1] == 0), RowError("bad_point", "0, 0 is nobody's home")
            )
        else:
            point, names = np.full((2, len(rows)), np.nan), rows.read_texts("place")
            rows.add_errors(
                np.array([not n for n in names]), RowError("bad_field", "`place` is empty")
            )
        usable = rows.reject_invalid()
        users += compress(ids, usable)
        places += compress(names, usable)
        points.append(point[:, usable])
    lat, lon = np.concatenate(points, axis=1)
    return HomeList(users, lat, lon, places)
