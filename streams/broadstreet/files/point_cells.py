"""Parsing a point or a bounding box that is written in one cell."""

import re
import struct
from typing import Literal, NamedTuple

from broadstreet.decoding.locations import UNKNOWN_BOX, Box, create_box

_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_NUMBERS = re.compile(_NUMBER)
_PAIR = re.compile(
    rf"""(?:loc:|c|array|list|tuple)?[\s\[({{'"]*+(?>({_NUMBER}))[\s,;|'"]++(?>({_NUMBER}))"""
    r"""[\s\])}'"]*"""
)
_DECIMAL_COMMA_PAIR = re.compile(r"(-?[0-9]+),([0-9]+)[\s;|]+(-?[0-9]+),([0-9]+)")
_BEARING_PAIR = re.compile(r"([0-9.]+) ?°? ?([NS])[\s,;]*([0-9.]+) ?°? ?([EW])", re.IGNORECASE)
_WKT_POINT = re.compile(
    rf"(?:SRID=4326;)?(?:MULTI)?POINT ?Z?M? ?\({{1,2}} *({_NUMBER}) +({_NUMBER})[^(,]*", re.I
)
_SINGLE_MULTIPOINT = re.compile(r"\[\s*(\[[^\[\]]*\])\s*\]")
_WKB_POINT = re.compile(r"01(?:01000000|01000020E6100000)([0-9A-F]{32})", re.IGNORECASE)
_LAT_FIELD, _LON_FIELD = (
    re.compile(rf"""\b(?:{names})['"]? ?[:=] ?['"]?({_NUMBER})""", re.IGNORECASE)
    for names in ("lat|latitude", "lon|lng|long|longitude")
)
_COORDINATES_FIELD = re.compile(
    rf"""coordinates['"]? ?[:=] ?c?[\[(] *['"]?({_NUMBER})['"]?, *['"]?({_NUMBER})"""
)
_BOX_FIELD = re.compile(r"""(?:\[\s*\[|bbox['"]?: ?\[|POLYGON ?\()[-+0-9.,eE\s\[\]()]+""")
_AREA_MARKER = re.compile(r"\[\s*\[|bounding_?box|bbox|place_id|POLYGON", re.IGNORECASE)
_MAX_CELL_LENGTH = 2000


class CellPoint(NamedTuple):
    """Two numbers as written, and what the cell itself says of their order."""

    first: float
    second: float
    # "lon_lat": labelled or defined so. "geojson": longitude first, except in Twitter's `geo`.
    notation: Literal["lon_lat", "geojson", "pair"]


def parse_point(text: str) -> CellPoint | None:
    """Parse a pair, WKT, hexadecimal WKB, or an object with coordinates, or else return None."""
    text = text[:_MAX_CELL_LENGTH].replace("\N{MINUS SIGN}", "-")
    if "MultiPoint" in text:  # as GIS tools write every point of some layers
        text = _SINGLE_MULTIPOINT.sub(r"\1", text)
    if match := _PAIR.fullmatch(text):
        return CellPoint(float(match[1]), float(match[2]), "pair")
    if match := _WKT_POINT.fullmatch(text):
        return CellPoint(float(match[1]), float(match[2]), "lon_lat")
    if match := _COORDINATES_FIELD.search(text):
        is_api_v2 = text.count("coordinates") > 1
        notation = "lon_lat" if is_api_v2 else "geojson" if "Point" in text else "pair"
        return CellPoint(float(match[1]), float(match[2]), notation)  # type: ignore[arg-type]
    if (lat := _LAT_FIELD.search(text)) and (lon := _LON_FIELD.search(text)):
        return CellPoint(float(lon[1]), float(lat[1]), "lon_lat")
    if match := _WKB_POINT.fullmatch(text):
        x, y = struct.unpack("<2d", bytes.fromhex(match[1]))
        return CellPoint(x, y, "lon_lat")
    if match := _DECIMAL_COMMA_PAIR.fullmatch(text):
        return CellPoint(float(f"{match[1]}.{match[2]}"), float(f"{match[3]}.{match[4]}"), "pair")
    if (match := _BEARING_PAIR.fullmatch(text)) and all(map(_NUMBERS.fullmatch, match.group(1, 3))):
        north, east = match[2].upper() == "N", match[4].upper() == "E"
        return CellPoint(
            float(match[3]) * (2 * east - 1), float(match[1]) * (2 * north - 1), "lon_lat"
        )
    return None


def is_empty_point(text: str) -> bool:
    """Return whether `text` has no number, as `NA NA`, `POINT EMPTY` and R's `numeric(0)` do."""
    return not _NUMBERS.search(text.replace("(0)", ""))


def is_area(text: str) -> bool:
    """Return whether `text` describes a polygon or a Twitter place."""
    return bool(_AREA_MARKER.search(text))


def parse_box(text: str) -> Box | None:
    """Parse west, south, east and north, or a polygon's corners. Returns None for an empty cell."""
    if is_empty_point(text):
        return None
    field = _BOX_FIELD.search(text)
    if not field and is_area(text):
        return UNKNOWN_BOX
    numbers = list(map(float, _NUMBERS.findall(field[0] if field else text)))
    if len(numbers) <= 4 or len(numbers) % 2:
        return create_box(numbers)
    # rtweet flattens the corners by column: all longitudes, and then all latitudes.
    half = len(numbers) // 2
    lons, lats = (numbers[::2], numbers[1::2]) if field else (numbers[:half], numbers[half:])
    return create_box((min(lons), min(lats), max(lons), max(lats)))
