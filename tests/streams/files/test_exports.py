"""Other tools' exports are read correctly, or refused with the cause."""

import bz2
import csv
import gzip
import io
import json
import lzma
import pickle
from compression import zstd
from zoneinfo import ZoneInfo

import pytest

from broadstreet.cli import inspect as inspect_command
from broadstreet.core.errors import UserError
from broadstreet.schema import limits
from tests.support.feeding import (
    CASES,
    build_deletion,
    invoke_command,
    parse_json_lines,
    write_lines,
)
from tests.support.inputs import (
    LAT,
    LON,
    PLACE,
    TIME,
    build_plain,
    build_v1,
    build_v2,
    read_post_file,
    write_file,
)

EXPORTS = CASES / "exports"
EXPECTED = json.loads((EXPORTS / "expected.json").read_text())
NEW_YORK = ZoneInfo("America/New_York")
TWEET = {"screen_name": "ann"}
RTWEET_BOX = "-74.03 -73.95 -73.95 -74.03 40.68 40.68 40.78 40.78"
LINE = json.dumps(build_plain()) + "\n"


@pytest.fixture
def read_row(tmp_path):
    """Read a CSV file with one post, and return the post or the reason for its rejection."""

    def read(cells, **options):
        row = {"user": "ann", "time": TIME} | cells
        row = {name: cell for name, cell in row.items() if cell is not None}
        csv.writer(text := io.StringIO()).writerows([row, row.values()])
        posts, context = read_post_file(write_file(tmp_path, text.getvalue()), **options)
        return posts[0] if posts else [*context.rejected, *context.counts][0]

    return read


def get_point(post):
    return post.get("lat"), post.get("lon")


@pytest.mark.parametrize("name", EXPECTED)
def test_export_is_read_as_expected(name):
    result = invoke_command(inspect_command, "--posts", EXPORTS / name, *EXPECTED[name]["options"])
    assert parse_json_lines(result.stdout) == EXPECTED[name]["posts"]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("tweets.js", [], "X archive"),
        ("pandas-columns.json", [], "orient='records'"),
        ("posts.tar.gz", [], "tar archive"),
        ("jetstream.jsonl", [], "name other fields with --column"),
        ("gowalla.txt", [], "no header row.*--column user=1"),
        ("mistyped-column.csv", ["--column", "text=mgs"], "no file has a column `mgs`"),
        ("mistyped-column.csv", ["--column", "text=9"], "no file has a column `9`"),
        ("nested-location.jsonl", ["--column", "text=mgs"], "no file has a column `mgs`"),
        ("mongoexport-date.jsonl", ["--column", "text=mgs"], "no file has a column `mgs`"),
        ("zone-pdt.csv", [], "add --timezone"),
    ],
)
def test_export_is_refused_with_the_cause(name, options, cause):
    with pytest.raises(UserError, match=cause):
        invoke_command(inspect_command, "--posts", EXPORTS / name, *options)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps([build_plain()]), "pickle"),
        (gzip.compress(gzip.compress(LINE.encode())), "compressed twice"),
        (repr(build_plain()), "json.dumps"),
        ("user,time\n".encode("utf-16"), "--encoding utf-16"),
        ('{\n "_id" : ObjectId("0a")\n}', "mongoexport"),
        (f'"user,time"\n"ann,{TIME}"\n', "each row in one quoted cell"),
        ("who,when\nann,1\n", "Its columns are `who`, `when`"),
    ],
)
def test_unsupported_file_is_refused_with_the_cause(content, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        read_post_file(write_file(tmp_path, content))


def test_double_encoded_json_is_read():
    assert len(read_post_file(EXPORTS / "double-encoded.jsonl")[0]) == 2


def test_nested_fields_can_be_mapped():
    columns = {"user": "did", "time": "time_us", "text": "commit.record.text"}
    [post], _ = read_post_file(EXPORTS / "jetstream.jsonl", columns=columns)
    assert (post["time"], post["text"]) == (TIME, "Long day, and now a fever")


@pytest.mark.parametrize("module", [gzip, bz2, lzma, zstd])
def test_compressed_file_is_read_and_truncation_is_reported(module, tmp_path):
    content = module.compress(LINE.encode())
    assert read_post_file(write_file(tmp_path, content * 2))[0] == [build_plain()] * 2
    posts, context = read_post_file(write_file(tmp_path, content + content[:30]))
    assert (posts, context.rejected) == ([build_plain()], {"cut_off": 1})


def test_mapping_needs_to_match_only_one_file():
    paths = EXPORTS / "wkt.csv", EXPORTS / "mistyped-column.csv"
    posts = parse_json_lines(
        invoke_command(inspect_command, "--posts", *paths, "--column", "text=msg").stdout
    )
    assert all(post["text"] for post in posts)


def test_columns_are_reported_once():
    stderr = invoke_command(
        inspect_command, "--posts", *[EXPORTS / "twint-timezone.csv"] * 2
    ).stderr
    assert stderr.count("time from `date`, `time`, `timezone`") == 1
    assert "user from `user_id`" in stderr
    assert "no point was found" not in stderr


@pytest.mark.parametrize(
    "cells", [{"gps_lat_deg": "", "gps_lon_deg": ""}, {"breite": "40.73012"}, {"X": 98e4, "Y": 2e5}]
)
def test_column_that_resembles_a_point_is_reported(read_row, cells):
    notes = []
    assert get_point(read_row(cells, on_note=notes.append)) == (None, None)
    assert f"no point was found, but `{next(iter(cells))}`" in notes[-1]


@pytest.mark.parametrize("word", ["text", "id", "user", "1"])
def test_data_row_is_never_taken_for_the_header(word, tmp_path):
    path = write_file(tmp_path, f"a,{TIME},hi\nb,{TIME},{word}\nc,{TIME},hi\n")
    assert len(read_post_file(path, columns={"user": "1", "time": "2"})[0]) == 3


def test_rows_above_the_header_are_read(tmp_path):
    assert len(read_post_file(write_file(tmp_path, f"ann,{TIME}\nuser,time\nzoe,{TIME}\n"))[0]) == 2


@pytest.mark.parametrize(
    "cells",
    [
        {"geometry": "SRID=4326;POINT(-73.99 40.73)"},
        {"WKT": "Point Z (-73.99 40.73 12)"},
        {"lat": "", "lon": "", "geometry": "POINT (-73.99 40.73)"},
        {"geometry": "c(-73.99, 40.73)"},
        {"the_geom": "0101000020E61000008FC2F5285C7F52C03D0AD7A3705D4440"},
        {"location": '{"longitude": -73.99, "latitude": "40.73"}'},
        {"location": '{"type": "Point", "coordinates": [-73.99, 40.73]}'},
        {"position": "40.73° N, 73.99° W"},
        {"lat_lng": "(40.73, -73.99)"},
        {"lon_lat": "-73,99; 40,73"},
        {"Latitude": LAT, "Longitude": LON, "Location": "(40.73, -73.99)"},
        TWEET | {"geo": "{'type': 'Point', 'coordinates': [40.73, -73.99]}"},
        TWEET | {"geo": "{'coordinates': {'type': 'Point', 'coordinates': [-73.99, 40.73]}}"},
        TWEET | {"geo_coordinates": "loc: 40.73,-73.99"},
        TWEET | {"coordinates": "-73.99 40.73", "place": "Manhattan, NY"},
        TWEET | {"lat": LAT, "lng": LON, "bbox_coords": "-74 40 -73 41"},
    ],
)
def test_point_notations(read_row, cells):
    assert get_point(read_row(cells)) == (LAT, LON)


@pytest.mark.parametrize(
    "cell",
    ["NA NA", "|", "c(NA, NA)", "[]", "{}", "None", "POINT EMPTY", "numeric(0)", "[nan,nan]"],
)
def test_empty_point_does_not_reject_the_post(read_row, cell):
    assert get_point(read_row({"coordinates": cell})) == (None, None)


@pytest.mark.parametrize(
    "record",
    [
        build_plain(lat="", lon="NA"),
        build_v1(coordinates={"type": "Point", "coordinates": []}, geo="", retweeted_status={}),
        build_v1(coordinates={"coordinates": ["NA", None]}, entities={"urls": {}}),
        build_v2(geo={"coordinates": {"coordinates": {}}}, referenced_tweets={}),
        build_v2(geo={}, edit_history_tweet_ids="1"),
    ],
)
def test_empty_point_in_json_does_not_reject_the_post(record, tmp_path):
    [post], _ = read_post_file(write_file(tmp_path, json.dumps(record)))
    assert get_point(post) == (None, None)


def test_order_of_a_pair_is_never_guessed(read_row):
    for cells in {"coordinates": "40.73,-73.99"}, TWEET | {"coordinates": "40.73,-73.99"}:
        with pytest.raises(UserError, match=r"--column lat_lon=coordinates .* point=coordinates"):
            read_row(cells)
    assert get_point(read_row({"at": "40.73,-73.99"}, columns={"lat_lon": "at"})) == (LAT, LON)
    assert get_point(read_row({"at": "-73.99,40.73"}, columns={"point": "at"})) == (LAT, LON)
    assert get_point(read_row({"coords": "1.5,2.5"}, columns={"point": "-"})) == (None, None)
    lon_first = TWEET | {"geo": "-73.99,40.73"}
    assert get_point(read_row(lon_first, columns={"point": "geo"})) == (LAT, LON)
    for cell in "34.05,-118.24", "-118.24,34.05":
        assert get_point(read_row({"coordinates": cell})) == (34.05, -118.24)


@pytest.mark.parametrize(
    "cells",
    [
        {"location": "Room 12, floor 3"},
        TWEET | {"location": "40.73,-73.99"},
        TWEET | {"lat": LAT, "lng": LON, "bbox_coords": RTWEET_BOX},
        TWEET | {"lat": 40.68, "lng": -74.03, "bbox_coords": RTWEET_BOX},
        TWEET | {"lat": LAT, "lng": LON, "coords_coords": "NA NA"},
        TWEET | {"lat": 40.5, "lng": -73.5, "place": repr(PLACE)},
        TWEET | {"lat": LAT, "lng": LON, "source_name": "Instagram"},
        TWEET | {"lat": LAT, "lng": LON, "links": "https://a.example/|https://instagram.com/p/1"},
        {"rawContent": "", "coordinates": "Coordinates(longitude=1, latitude=2)", "place": "Soho"},
    ],
)
def test_false_point_is_not_a_visit(read_row, cells):
    assert get_point(read_row(cells)) == (None, None)


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        ({"time": "02/06/2021 09:15", "created_at": "Wed Jun 02 08:15:00 +0000 2021"}, {}),
        ({"time": "04:15:00", "date": "2021-06-02", "created_at": "1622621700000"}, {}),
        ({"time": "04:15:00", "date": "2021-06-02", "timezone": "-400", "tweet": ""}, {}),
        ({"time": None, "date": "2021-06-02 13:45", "timezone": "UTC+5:30"}, {}),
        ({"time": "2021-06-02 04:15", "timezone": "America/New_York"}, {}),
        ({"time": "2021-06-02 04:15", "timezone": "EDT"}, {"zone": NEW_YORK}),
        ({"time": "2021-06-02 04:15", "timezone": "Eastern Daylight Time"}, {"zone": NEW_YORK}),
        ({"time": None, "created_at": "2021-06-02 08:15", "timezone": "-0400"}, {}),
        (TWEET | {"time": "2021-06-02 08:15", "time_zone": "Eastern Time (US & Canada)"}, {}),
        ({"time": None, "utc_time": "2021-06-02 08:15"}, {"zone": NEW_YORK}),
        ({"time": "Wed Jun 02 2021 04:15:00 GMT-0400 (Eastern Daylight Time)"}, {}),
        ({"time": "2021-06-02 04:15:00 -0400 EDT"}, {}),
    ],
)
def test_time_columns(read_row, cells, options):
    assert read_row(cells, **options)["time"] == TIME


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ({"time": "2021-06-02 11:15 MSK"}, "ambiguous_time"),
        ({"time": "2021-06-02 04:15", "timezone": "EDT"}, "ambiguous_time"),
        ({"time": "2021-06-02 04:15", "timezone": "-300"}, "ambiguous_time"),
        ({"time": "1.62E+12"}, "bad_time"),
        ({"geometry": "12 Main Street"}, "bad_point"),
        ({"retweet_id": "7"}, "retweet"),
        ({"retweet": "True"}, "retweet"),
    ],
)
def test_row_is_dropped_with_its_reason(read_row, cells, reason):
    assert read_row(cells) == reason


def test_zone_abbreviation_resolves_a_repeated_hour(read_row):
    times = [read_row({"time": f"2021-11-07 01:30 {n}"}, zone=NEW_YORK) for n in ("EDT", "EST")]
    assert [post["time"][11:16] for post in times] == ["05:30", "06:30"]


def test_empty_long_text_falls_back_to_the_text(read_row):
    assert read_row({"text": "hi", "extended_tweet.full_text": "NA"})["text"] == "hi"
    assert read_row({"text": "h…", "extended_tweet.full_text": "hi"})["text"] == "hi"


def test_printed_bytes_are_decoded(read_row):
    text = 'it\'s "flu" \N{FACE WITH MEDICAL MASK}\n\\ again'
    assert read_row({"text": repr(text.encode())})["text"] == text
    assert read_row({"text": repr(b"RT @bob: ill")}) == "retweet"
    assert read_row({"text": "b'day' + 'x'"})["text"] == "b'day' + 'x'"


def test_ids_are_extracted_from_their_wrappers(read_row):
    assert read_row({"user": "{'name': 'a', 'id': 7, 'entities': {'id': 8}}"})["user"] == "7"
    post = read_row({"user": None, "user_id": "x7", "status_id": "x9"})
    assert (post["user"], post["id"]) == ("7", "9")


def test_sparse_nested_points_and_notices_are_both_read(tmp_path):
    posts = [{"id": str(index), "user": "ann", "time": TIME} for index in range(300)]
    posts[200]["location"] = {"type": "Point", "coordinates": [LON, LAT]}
    path = write_lines(tmp_path / "posts.jsonl", [*posts, build_deletion("ann", 0)])
    listed = parse_json_lines(invoke_command(inspect_command, "--posts", path).stdout)
    assert (len(listed), get_point(listed[199])) == (299, (LAT, LON))


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("sort_keys", [False, True])
def test_geojson_collection_is_read_feature_by_feature(indent, sort_keys, tmp_path):
    properties = {"id": "1", "user": "ann", "time": TIME, "text": "hi"}
    geometry = {"type": "Point", "coordinates": [LON, LAT, 10]}
    features = [{"type": "Feature", "properties": properties, "geometry": geometry}] * 3
    collection = {"type": "FeatureCollection", "crs": {"type": "name"}, "features": features}
    content = json.dumps(collection | {"name": "x"}, indent=indent, sort_keys=sort_keys)
    posts, context = read_post_file(write_file(tmp_path, content))
    assert (posts, context.examples) == ([build_plain()] * 3, [])


@pytest.mark.parametrize(
    ("start", "rest"),
    [('{"pad": "', f"{LINE}{LINE[:20]}\n{LINE}"), ("", f"user,time\na,{TIME}\nb,\nc,{TIME}\n")],
    ids=["json", "csv"],
)
def test_oversized_first_line_loses_only_itself(start, rest, tmp_path):
    content = f"{start}{'x' * (limits.MAX_RECORD_BYTES + 2_000_000)}\n{rest}"
    posts, context = read_post_file(write_file(tmp_path, content))
    assert (len(posts), context.rejected["too_large"], context.rejected.total()) == (2, 1, 2)
    assert context.examples[1].line == 3 + (not start)


@pytest.mark.parametrize(
    "lines", [[LINE, LINE, "x\n"], ["user,time\n", *[f"a,{TIME}\n"] * 2, "x\n"]]
)
def test_long_runs_of_blank_lines_keep_rows_and_line_numbers(lines, tmp_path):
    blank_count = 1_500_000
    posts, context = read_post_file(
        write_file(tmp_path, "".join("\n" * blank_count + line for line in lines))
    )
    assert len(posts) == 2
    assert [example.line for example in context.examples] == [len(lines) * (blank_count + 1)]
    assert context.counts == ({"keep_alive": 2 * blank_count} if LINE in lines else {})


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("User(_api=<tweepy.api.API object at 0x7f>, _json={'id': 7, 'name': 'A'}, id=7)", "7"),
        ("User(username='ann', id=7, followersCount=3)", "7"),
        ("{'displayname': \"it's {me}\", 'id': 7}", "7"),
        ("b'ann'", "ann"),
        ('="7"', "7"),
        ("'7", "7"),
    ],
)
def test_printed_and_quoted_ids_are_unwrapped(read_row, cell, expected):
    assert read_row({"user": cell})["user"] == expected


@pytest.mark.parametrize("cell", ["User(name='ann', followers=3)", "#REF!", "n/a"])
def test_cell_that_is_no_id_is_rejected(read_row, cell):
    assert read_row({"user": cell}) == "bad_id"


def test_retweet_flag_is_read_in_a_spreadsheets_language(read_row):
    assert read_row({"isRetweet": "FALSCH"})["user"] == "ann"
    assert read_row({"isRetweet": "WAHR"}) == "retweet"
    assert read_row({"isRetweet": "HAMIS"}) == "bad_field"


def test_r_escapes_are_decoded(read_row):
    post = read_row(TWEET | {"text": "ill <U+0001F637><U+2026>"})
    assert post["text"] == "ill \N{FACE WITH MEDICAL MASK}\N{HORIZONTAL ELLIPSIS}"


def test_client_column_names_the_app(read_row):
    assert get_point(read_row({"lat": LAT, "lon": LON, "Client": "Instagram"})) == (None, None)


def build_feature(geometry):
    properties = {"user_id": 7.0, "created_at": "2021/06/02 08:15:00", "text": "hi"}
    return json.dumps({"type": "Feature", "properties": properties, "geometry": geometry})


MONGO_POINT = {"type": "Point", "coordinates": [{"$numberDouble": str(n)} for n in (LON, LAT)]}


@pytest.mark.parametrize(
    "content",
    [
        f'"text"\t"created"\t"user"\t"lon"\t"lat"\n"1"\t"hi"\t{TIME}\t"7"\t{LON}\t{LAT}\n',
        f'"text" "created" "user" "lon" "lat" "n"\n"1" "hi" {TIME} "7" {LON} {LAT} 0\n',
        f"WKT,screen_nam,time,text\nMULTIPOINT (({LON} {LAT})),7,{TIME},hi\n",
        f"user,checkin_date,Tweet Content,venue_lat,venue_lon\n7,{TIME},hi,{LAT},{LON}\n",
        f"user,time,text,loc.coordinates.0,loc.coordinates.1\n7,{TIME},hi,{LON},{LAT}\n",
        build_feature({"type": "MultiPoint", "coordinates": [[LON, LAT]]}),
        json.dumps({"user": "7", "time": {"$date": TIME}, "text": "hi", "loc": MONGO_POINT}),
        json.dumps({"data": [{"uid": 7, "date": TIME, "tweet": "hi", "lat": LAT, "long": LON}]}),
    ],
    ids=["R tabs", "R spaces", "WKT", "check-ins", "elements", "feature", "MongoDB", "page"],
)
def test_export_gives_the_post(content, tmp_path):
    posts, context = read_post_file(write_file(tmp_path, content))
    assert (posts, context.examples) == ([build_plain(id="", user="7")], [])


def test_several_points_in_one_cell_are_rejected(read_row):
    assert read_row({"WKT": "MULTIPOINT (1 2, 3 4)"}) == "bad_point"
