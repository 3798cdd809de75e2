"""Area counts as JSON-ready records, CSV and GeoJSON."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TextIO

import msgspec

from broadstreet.areas.events import describe_area
from broadstreet.areas.history import AreaDay
from broadstreet.core.csv_escaping import escape_formula
from broadstreet_models.areas.zones import Layout

Record = Mapping[str, Any]

COLUMNS = ("day", "area", "lat", "lon", "posts", "sick", "alarm", "name")

_CACHE_SIZE = 10_000


class Exporter:
    """Caches each area's name and outline, which repeat from day to day."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.get_outline = lru_cache(_CACHE_SIZE)(layout.get_outline)
        self.get_place_name = lru_cache(_CACHE_SIZE)(layout.get_place_name)
        self._describe_area = lru_cache(_CACHE_SIZE)(lambda area: describe_area(layout, area))

    def to_record(self, count: AreaDay) -> Record:
        """Convert `count` to COLUMNS. `sick` is None where it is suppressed."""
        day, area, posts, sick, alarm = count
        return {
            "day": day.isoformat(),
            **self._describe_area(area),
            "posts": posts,
            "sick": sick,
            "alarm": alarm,
            "name": self.get_place_name(area),
        }

    def add_place_name(self, record: Record) -> Record:
        """Return `record` with the `name` of its `area`."""
        return {**record, "name": self.get_place_name(self._layout.find_area(record["area"]))}

    def write_csv(self, counts: Iterable[AreaDay], out: TextIO) -> None:
        write_csv(COLUMNS, map(self.to_record, counts), out)

    def write_geojson(self, counts: Iterable[AreaDay], out: TextIO) -> None:
        """Write a feature a line for each of `counts`. GIS tools need scalar properties."""
        out.write('{"type":"FeatureCollection","features":[')
        for index, count in enumerate(counts):
            properties = {**self.to_record(count), "alarm": " ".join(count.alarm)}
            outline = self.get_outline(count.area)
            feature = {"type": "Feature", "properties": properties, "geometry": outline}
            out.write((",\n" if index else "\n") + msgspec.json.encode(feature).decode())
        out.write("\n]}\n")


def write_csv(columns: Sequence[str], records: Iterable[Record], out: TextIO) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_format_cell(record[column]) for column in columns] for record in records)


def _format_cell(value: object) -> object:
    if isinstance(value, list):
        return " ".join(value)
    return escape_formula(value) if isinstance(value, str) else value
