"""Deciding which positions are visits. A false point would invent encounters."""

import html
import math
import re
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from broadstreet_models.arrays import Floats, Ints


class Refusal(IntEnum):
    """Why a position is not a visit. The names are public, in counters and in `untrusted`."""

    NONE = 0
    PLACE_ONLY = 1
    NULL_ISLAND = 2
    INACCURATE = 3
    CROSS_POST = 4
    AUTOMATED = 5
    IGNORED = 6


REFUSAL_NAMES = tuple(refusal.name.lower() for refusal in Refusal)

LonLat = tuple[float, float]
Position = tuple[float, float, float, float, int]
"""A post's lat, lon, lat_radius, lon_radius and refusal."""

_NO_POINT: LonLat = (math.nan, math.nan)
_NO_POSITION: Position = (*_NO_POINT, 0.0, 0.0, 0)


class Link(msgspec.Struct, gc=False):
    expanded_url: str | None = None
    unwound_url: str | None = None


class Box(NamedTuple):
    """A place's center, and half its height and width, in degrees."""

    lat: float
    lon: float
    lat_radius: float
    lon_radius: float


UNKNOWN_BOX = Box(*_NO_POSITION[:4])

_CHECK_IN_SOURCE = re.compile(r"foursquare|swarm|gowalla")
_AUTOMATED_SOURCE = re.compile(
    # Job boards
    r"job|career|recruit|hiring|vacanc|workable|bullhorn"
    # Weather stations and other sensors
    r"|weather|wetter|meteo|wx\b|cumulus|sandaysoft|wunderground|quake|sensor|gauge"
    # Traffic, emergency, trend and listing feeds
    r"|traffic|\b511|alert|incident|trends|trendinalia|circlepix|listing|rss|twitterfeed"
    # Robots and schedulers. Tweetbot is a client that people type into.
    r"|(?<!tweet)bots?\b|automat|ifttt|zapier|dlvr\.it|\bbuffer|socialoomph|wordpress|squarespace"
)
# Products that only publish job adverts, sensor readings or trends. No cohort app has these names.
_AUTOMATED_PRODUCT = re.compile(
    r"tweetmyjobs|careerarc|sandaysoft|wunderground|trendinalia|trendsmap|circlepix|twitterfeed"
)
_CROSS_POST_HOST = re.compile(r"(?:^|\.)(?:instagram\.com|instagr\.am)$")
_AUTOMATED_HOST = re.compile(
    r"(?:^|\.)(?:careerarc|tweetmyjobs|tmj|jobs?|careers?|indeed|ziprecruiter|wunderground"
    r"|trendsmap)\."
)
_TAG = re.compile(r"<[^<>]*>")
_CACHED_CHARACTERS = 400
_STEPS_PER_DEGREE = 100_000  # about a metre
_RINGS = msgspec.json.Decoder(list[list[tuple[float, float]]])


def locate_posts(
    points: Sequence[LonLat | None],
    get_box: Callable[[int], Box | None],
    sources: Sequence[str | None],
    links: Sequence[Sequence[Link] | None],
    *,
    is_twitter: bool = True,
) -> Floats:
    """Return a `Position` for each post, from `points`, its place, `sources` and `links`.

    `get_box` returns the place's box for a row. Without `is_twitter`, generic words in a source do
    not mark it as automated.
    """
    positions = np.zeros((len(points), len(_NO_POSITION)))
    positions[:, 1::-1] = to_matrix([point or _NO_POINT for point in points], 2)
    positions[:, 4] = _classify_origins(sources, links, is_twitter)
    rows_without_point = np.flatnonzero((positions[:, 0] == 0) & (positions[:, 1] == 0)).tolist()
    if None in points:
        rows_without_point += [row for row, point in enumerate(points) if not point]
    positions[rows_without_point] = to_matrix(
        [_get_place_position(points[row], get_box(row)) for row in rows_without_point], 5
    )
    return positions


def to_matrix(rows: Sequence[Sequence[float]], width: int) -> Floats:
    """Convert `rows`, each of `width` numbers, to a two-dimensional array."""
    return np.fromiter(chain.from_iterable(rows), np.float64).reshape(-1, width)


def classify_source(source: str | None, *, is_twitter: bool) -> int | None:
    """Return the refusal, or 0, for a point from the app `source`, or None if it is unknown.

    Words such as "alert" mark an automated account only among Twitter's clients, so they apply
    only with `is_twitter`, or if `source` is an HTML link as Twitter writes it.
    """
    return _classify_source(source[:_CACHED_CHARACTERS], is_twitter) if source else None


def create_box(bounds: Sequence[float]) -> Box:
    """Return the box for `bounds` (west, south, east, north), or `UNKNOWN_BOX` if invalid."""
    if len(bounds) != 4:
        return UNKNOWN_BOX
    west, south, east, north = bounds
    if not (-90 <= south <= north <= 90 and abs(west) <= 180 and abs(east) <= 180):
        return UNKNOWN_BOX
    width = east - west if west <= east else east - west + 360  # across the date line
    lon = west + width / 2
    return Box((south + north) / 2, lon - 360 * (lon > 180), (north - south) / 2, width / 2)


def compute_polygon_box(rings: msgspec.Raw) -> Box:
    """Return the bounding box of the GeoJSON `rings`, which need not be closed."""
    return _compute_rings_box(bytes(rings)) if len(rings) <= _CACHED_CHARACTERS else UNKNOWN_BOX


def compute_point_keys(lat: Floats, lon: Floats) -> Ints:
    """Return an integer for each point, equal where `lat` and `lon` agree to five decimals."""
    row, column = (np.rint(degrees * _STEPS_PER_DEGREE).astype(np.int64) for degrees in (lat, lon))
    return (row << 32) + column


def _get_place_position(null_island: LonLat | None, box: Box | None) -> Position:
    if null_island:
        return (*(box or UNKNOWN_BOX), Refusal.NULL_ISLAND)
    return (*box, Refusal.PLACE_ONLY) if box else _NO_POSITION


def _classify_origins(
    sources: Sequence[str | None], links: Sequence[Sequence[Link] | None], is_twitter: bool
) -> list[int]:
    """Return each post's refusal by its source or, if that is unknown, by its links."""
    refusals = [0] * len(sources)
    hosts = [
        (row, (url.partition("//")[2] or url).partition("/")[0])
        for row, row_links in enumerate(links)
        for link in row_links or ()
        if (url := link.unwound_url or link.expanded_url)
    ]
    by_host = {
        host: _classify_host(host[:_CACHED_CHARACTERS]) for host in {host for _, host in hosts}
    }
    if not is_twitter:  # a participant may link to a job advert
        by_host = {host: code * (code == Refusal.CROSS_POST) for host, code in by_host.items()}
    if any(by_host.values()):
        for row, host in hosts:
            refusals[row] = refusals[row] or by_host[host]
    by_app = {
        app: refusal
        for app in set(sources)
        if (refusal := classify_source(app, is_twitter=is_twitter)) is not None
    }
    return list(map(by_app.get, sources, refusals, strict=True)) if by_app else refusals


@lru_cache(4096)
def _classify_source(source: str, is_twitter: bool) -> int | None:
    # The 2010 search API escapes the HTML.
    name, tag_count = _TAG.subn("", html.unescape(source).lower())
    if "instagram" in name:
        return Refusal.CROSS_POST
    if _CHECK_IN_SOURCE.search(name):
        return 0
    is_automated = _AUTOMATED_PRODUCT.search(name) or (
        (is_twitter or tag_count) and _AUTOMATED_SOURCE.search(name)
    )
    return Refusal.AUTOMATED if is_automated else None


@lru_cache(4096)
def _classify_host(host: str) -> int:
    if _CROSS_POST_HOST.search(host.lower()):
        return Refusal.CROSS_POST
    return Refusal.AUTOMATED if _AUTOMATED_HOST.search(host.lower()) else 0


@lru_cache(8192)
def _compute_rings_box(rings: bytes) -> Box:
    try:
        lons, lats = zip(*_RINGS.decode(rings)[0], strict=True)
    except msgspec.DecodeError, IndexError, ValueError:
        return UNKNOWN_BOX
    return create_box((min(lons), min(lats), max(lons), max(lats)))
