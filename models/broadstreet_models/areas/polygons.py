"""A layout of user-supplied GeoJSON polygons."""

import hashlib
from typing import Any

import numpy as np
import shapely
from shapely.errors import ShapelyError
from shapely.geometry import mapping, shape

from broadstreet_models.areas.feature_names import choose_names
from broadstreet_models.areas.zones import NO_AREA, Geometry
from broadstreet_models.arrays import Floats, Ints
from broadstreet_models.grid import METERS_PER_DEGREE

MAX_POLYGONS = 100_000


class Polygons:
    """Numbered from 1 in file order. A point in several polygons belongs to the first."""

    def __init__(self, geojson: Any, name_property: str | None = None) -> None:
        """Raises `ValueError`, naming the feature, unless all are polygons in degrees."""
        features = _get_features(geojson)
        shapes = [_parse_shape(feature, number) for number, feature in enumerate(features, 1)]
        self._shapes = np.array(shapes, dtype=object)
        self._names = choose_names(features, name_property)
        self._lon, self._lat = shapely.get_coordinates(shapely.point_on_surface(self._shapes)).T
        square_degrees = shapely.area(self._shapes) * np.cos(np.radians(self._lat))
        self.size_m = float(np.sqrt(np.median(square_degrees))) * METERS_PER_DEGREE
        self._tree = shapely.STRtree(self._shapes)
        shapely.prepare(self._shapes)
        digest = hashlib.sha256(shapely.get_coordinates(self._shapes).astype("<f8").tobytes())
        self.fingerprint = f"{len(shapes)} polygons ({digest.hexdigest()[:12]})"

    def locate_boxes(
        self, lat: Floats, lon: Floats, lat_radius: Floats, lon_radius: Floats
    ) -> Ints:
        post, candidates = self._tree.query(shapely.points(lon, lat))
        inside = shapely.intersects_xy(self._shapes[candidates], lon[post], lat[post])
        is_box = inside & ((lat_radius > 0) | (lon_radius > 0))[post]
        if is_box.any():
            x, y, width, height = (
                side[post[is_box]] for side in (lon, lat, lon_radius, lat_radius)
            )
            boxes = shapely.box(x - width, y - height, x + width, y + height)
            inside[is_box] = shapely.covers(self._shapes[candidates[is_box]], boxes)
        first = np.full(len(lat), len(self._shapes))
        np.minimum.at(first, post[inside], candidates[inside])
        return np.where(first < len(self._shapes), first + 1, NO_AREA)

    def get_name(self, area: int) -> str:
        return self._names[area - 1]

    def get_outline(self, area: int) -> Geometry:
        # RFC 7946: exterior rings are counterclockwise, and holes clockwise.
        return dict(mapping(shapely.orient_polygons(self._shapes[area - 1])))

    def get_center(self, area: int) -> tuple[float, float]:
        return float(self._lat[area - 1]), float(self._lon[area - 1])

    def get_centers(self, areas: Ints) -> tuple[Floats, Floats]:
        return self._lat[areas - 1], self._lon[areas - 1]

    def get_place_name(self, area: int) -> str:
        return self.get_name(area)

    def find_area(self, name: str) -> int:
        return self._names.index(name) + 1 if name in self._names else NO_AREA

    def find_nearby_areas(self, area: int, radius_m: float) -> Ints:
        return np.arange(1, len(self._shapes) + 1)

    def get_fixed_areas(self) -> range:
        return range(1, len(self._shapes) + 1)


def _get_features(geojson: Any) -> list[Any]:
    match geojson:
        case {"type": "FeatureCollection", "features": list(features)}:
            if not 0 < len(features) <= MAX_POLYGONS:
                raise ValueError(f"it has {len(features):,} features, not 1 to {MAX_POLYGONS:,}")
            return features
        case {"type": "Feature"}:
            return [geojson]
        case {"type": "Polygon" | "MultiPolygon"}:
            return [{"geometry": geojson}]
    raise ValueError("it is not a GeoJSON FeatureCollection, Feature or polygon")


def _parse_shape(feature: Any, number: int) -> Any:
    match feature:
        case {"geometry": {"type": "Polygon" | "MultiPolygon"} as geometry}:
            try:
                polygon = shapely.force_2d(shape(geometry))
            except ShapelyError, ValueError, TypeError, LookupError:
                raise ValueError(f"feature {number} has malformed coordinates") from None
        case _:
            raise ValueError(f"feature {number} is not a Polygon or MultiPolygon")
    if not (np.abs(shapely.get_coordinates(polygon)) <= (180.001, 90.001)).all():
        raise ValueError(
            f"feature {number} is not in degrees of longitude, latitude; save it as EPSG:4326"
        )
    if not polygon.is_valid:
        polygon = shapely.make_valid(polygon, method="structure", keep_collapsed=False)
    if polygon.is_empty:
        raise ValueError(f"feature {number} has no area")
    return polygon
