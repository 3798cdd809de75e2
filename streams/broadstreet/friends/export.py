"""Exporting labels and estimated homes as CSV."""

import re
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

import numpy as np

from broadstreet.core.csv_escaping import escape_formula
from broadstreet.core.output_files import open_output_file
from broadstreet_models import grid
from broadstreet_models.arrays import Floats
from broadstreet_models.friends.graph import FriendGraph, ProgressCallback
from broadstreet_models.friends.home_areas import AREA_M, convert_to_degrees
from broadstreet_models.friends.label_config import SOURCES
from broadstreet_models.friends.labeling import Labels
from broadstreet_models.friends.regions import decode_places

_ROWS_PER_CHUNK = 200_000
_NEEDS_QUOTES = re.compile('[",;]')  # some countries' spreadsheets split at semicolons
_ROW_SUFFIXES = np.array(
    [",".join(row) + "\n" for row in product(("false", "true"), ("false", "true"), SOURCES)], object
)


def format_labels(
    users: list[str], graph: FriendGraph, labels: Labels, on_progress: ProgressCallback
) -> Iterator[str]:
    """Yield a CSV header and a row for each edge of `graph`, many rows per string."""
    yield "user,friend,local,lpma,source\n"
    cells = np.array([_format_cell(user) + "," for user in users], object)
    for start in range(0, len(graph.friends), _ROWS_PER_CHUNK):
        edges = slice(start, start + _ROWS_PER_CHUNK)
        suffix_indexes = (2 * labels.local[edges] + labels.lpma[edges]) * len(
            SOURCES
        ) + labels.source[edges]
        columns = (
            cells[graph.owners[edges]],
            cells[graph.friends[edges]],
            _ROW_SUFFIXES[suffix_indexes],
        )
        yield "".join(np.column_stack(columns).ravel().tolist())
        on_progress(len(suffix_indexes) / len(graph.friends))


def format_estimates(
    users: Iterable[str], points: Floats, confidence: Floats, places: list[str] | None
) -> Iterator[str]:
    """Yield a CSV header and a row for each of `users`, by name if there are `places`."""
    if places is None:
        yield "user,lat,lon,confidence\n"
        # A region with one known resident is centered on their home, so report only its area.
        lats, lons = grid.compute_centers(
            grid.compute_cells(*convert_to_degrees(points), AREA_M), AREA_M
        )
        lats, lons = lats.clip(-90, 90), lons.clip(-180, 180)
        homes = [f"{lat:.2f},{lon:.2f}" for lat, lon in zip(lats, lons, strict=True)]
    else:
        yield "user,place,confidence\n"
        homes = [_format_cell(places[place]) for place in decode_places(points)]
    for user, home, probability in zip(users, homes, confidence, strict=True):
        yield f"{_format_cell(user)},{home},{probability:.2f}\n"


def save_csv(path: Path, rows: Iterable[str]) -> None:
    """Write `rows` to `path` atomically."""
    with open_output_file(path) as file:
        file.writelines(row.encode() for row in rows)


def _format_cell(text: str) -> str:
    """Escape formulas in `text`, and quote it if needed."""
    text = escape_formula(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
