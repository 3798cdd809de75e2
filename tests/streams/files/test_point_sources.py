"""A point is read from whichever column or key has it, however few rows do."""

import json

import pytest

from broadstreet.core.errors import UserError
from broadstreet.files import input_stream
from broadstreet.files.posts import read_posts
from broadstreet.files.read_context import ReadContext
from broadstreet.settings import Settings
from tests.support.inputs import LAT, LON, TIME, build_plain, read_post_file, write_file

PLAIN = {"user": "ann", "time": TIME}
FLATTENED = {"id": "1", "author_id": "ann", "created_at": TIME}
NESTED = {"location": {"lat": LAT, "lng": LON}}
NO_POINT = (None, None)


@pytest.fixture
def read_points(tmp_path, monkeypatch):
    """Read text, or records as JSON Lines, in small batches, and return each post's point."""
    monkeypatch.setattr(input_stream, "_CHUNK_BYTES", 8192)

    def read(content, **options):
        if not isinstance(content, str):
            content = "".join(json.dumps(record) + "\n" for record in content)
        posts, context = read_post_file(write_file(tmp_path, content), **options)
        assert not context.examples
        return [(post.get("lat"), post.get("lon")) for post in posts]

    return read


@pytest.mark.parametrize(
    ("common", "rare"),
    [
        (PLAIN, NESTED),
        (PLAIN, {"Geometry": f"POINT ({LON} {LAT})"}),
        (PLAIN, {"Latitude": LAT, "long": LON}),
        (PLAIN, {"x": LON, "y": LAT}),
        (PLAIN | {"lat": None, "lon": None}, NESTED),
        (PLAIN | {"lang": "en", "arm": {"name": "b"}, 'a "b"': 1}, NESTED),
        (PLAIN | {"location": "Leeds"}, NESTED),
        (PLAIN | {"location": None}, NESTED),
        (PLAIN | {"location": {"town": "Leeds"}}, NESTED),
        (PLAIN | {"user": {"$numberInt": "7"}}, NESTED),
        (FLATTENED, {"lat": LAT, "lon": LON}),
        (FLATTENED, {"geo.coordinates.coordinates": [LON, LAT]}),
    ],
)
def test_one_late_point_is_read(read_points, common, rare):
    records = [*[common] * 700, common | rare, *[common] * 100]
    assert read_points(records) == [*[NO_POINT] * 700, (LAT, LON), *[NO_POINT] * 100]


def test_nested_point_is_read_after_plain_points(read_points):
    assert read_points([*[build_plain()] * 300, PLAIN | NESTED]) == [(LAT, LON)] * 301


def test_nested_point_is_read_after_many_notices(read_points):
    assert read_points([*[{"limit": {"track": 1}}] * 60, PLAIN | NESTED]) == [(LAT, LON)]


def test_mapped_key_is_read_when_it_first_appears(read_points):
    records = [*[PLAIN] * 300, PLAIN | {"fix": {"at": [LON, LAT]}}]
    assert read_points(records, columns={"point": "fix.at"})[-1] == (LAT, LON)


def test_nested_point_is_read_in_a_page(read_points):
    assert read_points([{"posts": [PLAIN, PLAIN | NESTED]}]) == [NO_POINT, (LAT, LON)]


def test_rare_fields_are_read_when_they_first_appear(read_points):
    records = [*[build_plain()] * 300, *[build_plain(accuracy_m=5000)] * 300]
    assert read_points(records) == [(LAT, LON)] * 300 + [NO_POINT] * 300


def test_mixed_records_keep_their_order_and_line_numbers(tmp_path):
    scrub = {"scrub_geo": {"user_id_str": "ann", "up_to_status_id_str": "b"}}
    records = [
        PLAIN | {"id": "a"},
        PLAIN | {"id": "b", "time": "2021-06-03T00:00:00Z"} | NESTED,
        scrub,
        PLAIN | {"time": "never"} | NESTED,
        PLAIN | {"id": "c", "time": "2021-06-04T00:00:00Z"},
        PLAIN | {"time": "never"},
    ]
    path = write_file(tmp_path, "".join(json.dumps(record) + "\n" for record in records))
    [batch] = read_posts(path, context := ReadContext(), Settings())
    assert batch.posts.id == ["a", "b", "c"]
    assert [notice.time for notice in batch.notices] == [batch.posts.time[1]]
    assert [example.line for example in context.examples] == [4, 6]


@pytest.mark.parametrize(
    ("header", "beside_degrees", "alone"),
    [
        ("geometry", "", "POINT (-73.99 40.73)"),
        ("coordinates", "41.5 -72.5", "40.73 -73.99"),
        ("location", "-72.5 41.5", "-73.99 40.73"),
        ("tweet_id;gps", "1;41.5 -72.5", "2;40.73 -73.99"),
        ("location.lat;location.lng", ";", "40.73;-73.99"),
        ("X;Y", "-72.5;41.5", "-73.99;40.73"),
    ],
)
def test_other_columns_fill_the_gaps_in_lat_and_lon(read_points, header, beside_degrees, alone):
    table = (
        f"user;time;lat;lon;{header}\nann;{TIME};41.5;-72.5;{beside_degrees}\n"
        f"bob;{TIME};;;{alone}\ncy;{TIME};;\n"
    )
    notes = []
    assert read_points(table, on_note=notes.append) == [(41.5, -72.5), (LAT, LON), NO_POINT]
    assert any("where `lat` and `lon` are empty" in note for note in notes)


def test_column_that_contradicts_lat_and_lon_is_reported_and_not_read(read_points):
    table = (
        f"user;time;lat;lon;location\nann;{TIME};41.5;-72.5;40.7,-74.0\nbob;{TIME};;;40.7,-74.0\n"
    )
    notes = []
    assert read_points(table, on_note=notes.append) == [(41.5, -72.5), NO_POINT]
    assert any("not reading `location`" in note for note in notes)


def test_order_of_a_pair_is_required_only_if_it_fills_a_gap(read_points):
    table = f"user;time;lat;lon;coords\nann;{TIME};1.5;2.5;\nbob;{TIME};{{}};3.5,4.5\n"
    assert read_points(table.format("5.5;6.5")) == [(1.5, 2.5), (5.5, 6.5)]
    with pytest.raises(UserError, match="--column lat_lon=coords"):
        read_points(table.format(";"))
