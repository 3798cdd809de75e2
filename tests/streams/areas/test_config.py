import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from broadstreet.areas import compute_fingerprint
from broadstreet.areas.config import load_layout
from broadstreet.core.errors import UserError
from broadstreet.settings import Settings
from tests.support.areas import make_feature, save_polygons


def locate_point(layout, lat, lon, radius=0.0):
    return int(layout.locate_boxes(*np.array([[lat], [lon], [radius], [radius]], float))[0])


@given(st.floats(-85, 85), st.floats(-180, 180), st.sampled_from([250, 1000, 50_000]))
def test_a_square_holds_its_points_and_has_a_unique_name(lat, lon, size_m):
    squares = load_layout(Settings(area_m=size_m))
    area = locate_point(squares, lat, lon)
    assert 0 < area < 2**36
    assert (
        shapely.geometry.shape(squares.get_outline(area)).distance(shapely.Point(lon, lat)) < 1e-6
    )
    assert locate_point(squares, *squares.get_center(area)) == area
    assert squares.get_name(area) != squares.get_name(area + 1)


def test_points_and_boxes_fall_in_the_first_polygon_that_holds_them(tmp_path):
    ring = make_feature(0, 0, 10, 10)
    ring["geometry"]["coordinates"] += make_feature(4, 4, 6, 6)["geometry"]["coordinates"]
    layout = load_layout(Settings(areas=save_polygons(tmp_path, ring, make_feature(8, 0, 20, 10))))
    points = [(1, 1), (5, 5), (5, 9), (5, 15), (50, 15), (5, 9.8, 1), (1, 1, 0.5), (1, 1, 2)]
    assert [locate_point(layout, *point) for point in points] == [1, 0, 1, 2, 0, 2, 1, 0]


def test_polygons_are_named_by_conventional_properties(tmp_path):
    properties = [
        {"NAME": "Soho"},
        {"BoroName": "Bronx", "id": 2},
        {"id": 7},
        {},
        {"name": "a\x1b"},
    ]
    features = [make_feature(0, 0, 1, 1, **values) for values in [*properties, {"name": "Soho"}]]
    layout = load_layout(Settings(areas=save_polygons(tmp_path, *features)))
    names = [layout.get_name(area) for area in layout.get_fixed_areas()]
    assert names == ["Soho (1)", "Bronx", "7", "Area 4", "a", "Soho (6)"]


def load_names(directory, columns, **settings):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    path = save_polygons(directory, *(make_feature(0, 0, 1, 1, **row) for row in rows))
    layout = load_layout(Settings(areas=path, **settings))
    return [layout.get_name(area) for area in layout.get_fixed_areas()]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"BoroName": "aaab", "NTACode": "1234", "NTAName": "wxyz"}, ["w", "x", "y", "z"]),
        ({"OBJECTID": "5678", "PO_NAME": "aaaa", "postalCode": "1234"}, ["1", "2", "3", "4"]),
        ({"gid": "12", "area": ["0.1234", "5.6789"], "ward": "xy"}, ["x", "y"]),
        ({"code": "1234", "name": "xxyz"}, ["x (1)", "x (2)", "y", "z"]),
        ({"name": "aa", "MODZCTA": [10001.0, 10002.0]}, ["10001", "10002"]),
    ],
)
def test_the_property_that_tells_features_apart_names_them(tmp_path, columns, expected):
    assert load_names(tmp_path, columns) == expected


def test_area_name_selects_the_property_or_lists_those_that_exist(tmp_path):
    columns = {"name": "ab", "Code": "12"}
    assert load_names(tmp_path, columns, area_name="code") == ["1", "2"]
    with pytest.raises(UserError, match="'zip' of BROADSTREET_AREA_NAME; they have 'name', 'Code'"):
        load_names(tmp_path, columns, area_name="zip")


def test_outlines_follow_rfc_7946_and_the_fingerprint_follows_the_file(tmp_path):
    clockwise = [[0, 0], [0, 9], [9, 9], [9, 0], [0, 0]]
    rings = [clockwise, *make_feature(4, 4, 6, 6)["geometry"]["coordinates"]]
    path = save_polygons(tmp_path, {"geometry": {"type": "MultiPolygon", "coordinates": [rings]}})
    layout = load_layout(Settings(areas=path))
    (polygon,) = shapely.geometry.shape(layout.get_outline(1)).geoms
    assert (polygon.exterior.is_ccw, polygon.interiors[0].is_ccw) == (True, False)
    assert layout.fingerprint == "1 polygons (25ca847a415e)"  # as version 0.1.0 stored it
    squares = load_layout(Settings())
    assert shapely.geometry.shape(
        squares.get_outline(locate_point(squares, -33, 151))
    ).exterior.is_ccw


def test_an_outline_that_self_intersects_is_repaired(tmp_path):
    bow = {"type": "Polygon", "coordinates": [[[0, 0, 9], [2, 2, 9], [2, 0, 9], [0, 2, 9]]]}
    path = tmp_path / "bow.json"
    path.write_text(json.dumps(bow), "utf-8-sig")
    layout = load_layout(Settings(areas=str(path)))
    assert [locate_point(layout, 1, lon) for lon in (0.2, 1.8, 3)] == [1, 1, 0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("name,lat,lon", "not GeoJSON"),
        ("[" * 100_000, "not GeoJSON"),
        ({"type": "Topology"}, "not a GeoJSON FeatureCollection"),
        ({"type": "FeatureCollection", "features": []}, "0 features"),
        ({"type": "Feature", "geometry": {"type": "Point"}}, "feature 1 is not a Polygon"),
        ({"type": "Polygon", "coordinates": [[["a"]]]}, "feature 1 has malformed"),
        (make_feature(1, 1, 1, 1), "feature 1 has no area"),
        (make_feature(913175, 120121, 1067382, 272844), "EPSG:4326"),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(tmp_path, content, cause):
    path = tmp_path / "areas.geojson"
    if content is not None:
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(UserError, match=cause):
        load_layout(Settings(areas=str(path)))


def test_the_fingerprint_follows_shapes_and_zone_but_not_names(tmp_path):
    def compute_for(*bounds, **properties):
        return compute_fingerprint(
            Settings(areas=save_polygons(tmp_path, make_feature(*bounds, **properties)))
        )

    assert (
        compute_for(0, 0, 1, 1) == compute_for(0, 0, 1, 1, name="Soho") != compute_for(0, 0, 1, 2)
    )
    assert compute_fingerprint(Settings()) != compute_fingerprint(
        Settings(timezone="Asia/Kathmandu")
    )
