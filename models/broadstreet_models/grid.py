"""Square cells of a fixed size in meters, each packed into one integer."""

import numpy as np

from broadstreet_models.arrays import Floats, Ints

METERS_PER_DEGREE = 111_320
_HALF = 1 << 31


def compute_cells(lat: Floats, lon: Floats, size_m: float) -> Ints:
    """Return the cell of side `size_m` that contains each point.

    >>> unpack_cells(compute_cells(np.array([40.758]), np.array([-73.9855]), 100))
    (array([45371]), array([-62387]))
    """
    row = np.floor(lat * METERS_PER_DEGREE / size_m)
    column = np.floor(lon * METERS_PER_DEGREE * _compute_longitude_scale(row, size_m) / size_m)
    return pack_cells(row.astype(np.int64), column.astype(np.int64))


def compute_centers(cells: Ints, size_m: float) -> tuple[Floats, Floats]:
    """Return the latitude and longitude of the center of each of `cells`."""
    row, column = unpack_cells(cells)
    degrees = size_m / METERS_PER_DEGREE
    return (row + 0.5) * degrees, (column + 0.5) * degrees / _compute_longitude_scale(row, size_m)


def pack_cells(row: Ints, column: Ints) -> Ints:
    """Return the cell at each `row` and `column`."""
    return (row << 32) + column


def unpack_cells(cells: Ints) -> tuple[Ints, Ints]:
    """Return the row and the column of each of `cells`."""
    row = (cells + _HALF) >> 32
    return row, cells - (row << 32)


def _compute_longitude_scale(row: Floats | Ints, size_m: float) -> Floats:
    """Return the length of a degree of longitude at each `row`, relative to the equator."""
    return np.asarray(np.cos(np.radians((row + 0.5) * size_m / METERS_PER_DEGREE)))
