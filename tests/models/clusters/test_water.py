import pytest
import shapely

from broadstreet_models.gazetteer.water import load_shorelines


@pytest.mark.parametrize(
    ("lat", "lon", "is_water"),
    [
        pytest.param(40.78, -73.965, False, id="Central Park"),
        pytest.param(40.67, -74.045, True, id="Upper New York Bay"),
        pytest.param(42.5, -87.0, True, id="Lake Michigan"),
        pytest.param(48.0, -88.85, False, id="Isle Royale"),
        pytest.param(55.75, 37.6, False, id="Moscow"),
        pytest.param(0, -179.95, True, id="Pacific"),
    ],
)
def test_water_is_inside_an_odd_number_of_rings(lat, lon, is_water):
    rings = load_shorelines().find_rings(lon - 0.3, lat - 0.2, lon + 0.3, lat + 0.2)
    assert (
        sum(shapely.contains_xy(shapely.Polygon(ring), lon, lat) for ring in rings) % 2 == is_water
    )


def test_a_box_of_any_size_has_few_points():
    shorelines = load_shorelines()
    assert 1000 < sum(map(len, shorelines.find_rings(-1e300, -400, 1e300, 400))) < 100_000
    assert shorelines.find_rings(10, 10, 10, 20) == shorelines.find_rings(20, 10, 10, 20) == []
