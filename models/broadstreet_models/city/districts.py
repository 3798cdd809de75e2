"""New York's neighbourhoods and a few other towns, from districts.csv. Weights are invented."""

import csv
from importlib.resources import files

import numpy as np
from numpy.random import Generator

from broadstreet_models.arrays import Floats, Ints
from broadstreet_models.grid import METERS_PER_DEGREE

_ROWS = list(csv.DictReader((files(__package__) / "districts.csv").read_text("utf-8").splitlines()))


def _read_column(name: str) -> Floats:
    return np.array([float(row[name]) for row in _ROWS])


IN_CITY = np.array([row["town"] == "New York" for row in _ROWS])
RESIDENTS, VENUES = _read_column("residents"), _read_column("venues")
LOCAL_WORDS = [row["words"].split("|") for row in _ROWS]
_CENTRES = np.column_stack([_read_column("lat"), _read_column("lon")])
_DEVIATIONS_M = _read_column("spread_m")


def sample_points(rng: Generator, districts: Ints) -> Floats:
    """Return a random row of latitude and longitude in each of `districts`."""
    return jitter_points(rng, _CENTRES[districts], _DEVIATIONS_M[districts])


def jitter_points(rng: Generator, points: Floats, spread_m: Floats) -> Floats:
    """Return `points` with normal errors of standard deviation `spread_m`."""
    metres = rng.standard_normal(points.shape) * spread_m[:, None]
    return points + metres / _get_metres_per_degree(points)


def compute_distances_m(points: Floats, lat: float, lon: float) -> Floats:
    """Return the equirectangular distance from each of `points` to (`lat`, `lon`)."""
    north, east = ((points - (lat, lon)) * _get_metres_per_degree(points)).T
    return np.asarray(np.hypot(north, east))


def _get_metres_per_degree(points: Floats) -> Floats:
    longitude_scale = np.cos(np.radians(points[:, 0]))
    return np.column_stack(
        [np.full(len(points), METERS_PER_DEGREE), longitude_scale * METERS_PER_DEGREE]
    )
