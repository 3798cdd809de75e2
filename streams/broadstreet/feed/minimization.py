"""Reducing records to what area counts need, for `BROADSTREET_AGGREGATE_ONLY`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from broadstreet.areas.config import load_layout
from broadstreet.decoding.case_fields import resolve_syndromes
from broadstreet.decoding.locations import Refusal
from broadstreet.privacy.post_digests import PostDigester, format_digest_ids
from broadstreet.schema.records import Notice, Posts
from broadstreet.settings import Settings
from broadstreet_models.areas.zones import NO_AREA
from broadstreet_models.arrays import Bools, Floats, Ints

_MAX_GRID_EXPONENT = 48


class RecordMinimizer:
    """Replaces ids with digests and positions with one point per area, and drops unused text."""

    def __init__(self, settings: Settings) -> None:
        self._digester, self._layout = PostDigester(settings), load_layout(settings)
        self._point_by_area = {NO_AREA: (np.nan, np.nan)}

    def minimize_posts(self, posts: Posts) -> Posts:
        """Return posts from which a worker computes the same area counts as from `posts`."""
        if not len(posts):
            return posts
        authors = self._digester.digest_authors(posts.user)
        areas = self._locate_posts(posts)
        lat, lon = self._get_area_points(posts, areas)
        needs_text = ((posts.verdict < 0) & posts.english).tolist()
        syndrome, sick_rows = posts.syndrome.copy(), np.flatnonzero(posts.verdict == 1)
        syndrome[sick_rows] = resolve_syndromes(posts, sick_rows)  # before the text is dropped
        return replace(
            posts,
            id=format_digest_ids(self._digester.digest_posts(posts, authors)),
            user=format_digest_ids(authors),
            text=[text if keep else "" for text, keep in zip(posts.text, needs_text, strict=True)],
            visit=np.zeros(len(posts), np.bool_),
            onset_s=np.zeros(len(posts), np.int64),
            recovered=np.zeros(len(posts), np.bool_),
            syndrome=syndrome,
            lat=lat,
            lon=lon,
            lat_radius=np.zeros(len(posts)),
            lon_radius=np.zeros(len(posts)),
            refusal=np.where(areas == NO_AREA, Refusal.NONE, Refusal.PLACE_ONLY).astype(np.int8),
        )

    def minimize_notices(self, notices: Sequence[Notice]) -> list[Notice]:
        """Return the deletions among `notices`, with digests as ids. No other changes a count."""
        deletions = [notice for notice in notices if notice.kind == "delete"]
        authors = self._digester.digest_authors([notice.user for notice in deletions])
        posts = self._digester.digest_ids([notice.post for notice in deletions], authors)
        pairs = zip(format_digest_ids(authors), format_digest_ids(posts), strict=True)
        return [Notice("delete", user, post) for user, post in pairs]

    def _locate_posts(self, posts: Posts) -> Ints:
        areas = np.full(len(posts), NO_AREA)
        if (has_position := np.abs(posts.lat) + np.abs(posts.lon) > 0).any():
            box = (posts.lat, posts.lon, posts.lat_radius, posts.lon_radius)
            areas[has_position] = self._layout.locate_boxes(
                *(column[has_position] for column in box)
            )
        return areas

    def _get_area_points(self, posts: Posts, areas: Ints) -> Floats:
        """Return the latitudes and longitudes that represent `areas`, as two rows."""
        distinct, first_rows, inverse = np.unique(areas, return_index=True, return_inverse=True)
        for area, row in zip(distinct.tolist(), first_rows.tolist(), strict=True):
            if area not in self._point_by_area:
                self._point_by_area[area] = self._choose_point(area, posts.lat[row], posts.lon[row])
        return np.array([self._point_by_area[area] for area in distinct.tolist()])[inverse].T

    def _choose_point(self, area: int, lat: float, lon: float) -> tuple[float, float]:
        """Return the center of `area`.

        If that counts in another area, as where polygons overlap, return the coarsest rounding of
        the point `lat`, `lon` that is still in `area`.
        """
        center = np.array([self._layout.get_center(area)])
        if self._is_in_area(center, area)[0]:
            return tuple(center[0])
        scales = 2.0 ** np.arange(_MAX_GRID_EXPONENT)[:, None]
        points = np.vstack([np.rint(scales * (lat, lon)) / scales, (lat, lon)])
        return tuple(points[self._is_in_area(points, area).argmax()])

    def _is_in_area(self, points: Floats, area: int) -> Bools:
        radius = np.zeros(len(points))
        is_valid = (np.abs(points) <= (90, 180)).all(axis=1) & points.any(axis=1)
        areas = self._layout.locate_boxes(points[:, 0], points[:, 1], radius, radius)
        return np.asarray(is_valid & (areas == area))
