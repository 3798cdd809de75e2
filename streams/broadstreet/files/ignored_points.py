"""Reading the points that `BROADSTREET_IGNORE_POINTS` lists."""

from pathlib import Path

import numpy as np

from broadstreet.decoding.locations import compute_point_keys
from broadstreet.files.column_mapping import TableSchema
from broadstreet.files.input_stream import InputStream
from broadstreet.files.read_context import ReadContext
from broadstreet.files.tables import read_table
from broadstreet_models.arrays import Ints

_POINTS = TableSchema(required=(("lat", "lon"),), headerless=True, is_mappable=False)


def read_ignored_points(path: str | None) -> Ints:
    """Return the sorted point keys in the file `path`, if any. A bad row raises `UserError`."""
    if not path:
        return np.empty(0, np.int64)
    context, keys = ReadContext(), [np.empty(0, np.int64)]
    for rows in read_table(InputStream(Path(path), context), _POINTS):
        lat, lon = rows.read_required_points()
        usable = rows.reject_invalid()
        keys.append(compute_point_keys(lat[usable], lon[usable]))
    context.require_no_rejects()
    return np.unique(np.concatenate(keys))
