"""Files of posts, as archives hold them and as people save them."""

import gzip
import json
from operator import itemgetter
from zoneinfo import ZoneInfo

import duckdb
import pytest

from broadstreet.core.errors import UserError
from broadstreet.files import input_stream
from broadstreet.schema import limits
from tests.support.inputs import (
    CASES,
    TIME,
    build_plain,
    build_v1,
    build_v2,
    read_post_file,
    write_file,
)

EXPECTED = json.loads((CASES / "expected.json").read_text())
POSTS = [build_plain(text='ill, "so" ill }] \\'), build_plain(id="2", user="zoë", text="one\ntwo")]
TABLE = f"""id,user,time,text,lat,lon
1,ann,{TIME},"ill, ""so"" ill }}] \\",40.73,-73.99
2,zoë,{TIME},"one
two",40.73,-73.99
"""
LINES = [json.dumps(post, ensure_ascii=False) for post in POSTS]


@pytest.fixture(params=[1 << 20, 7], ids=["whole", "in pieces"])
def chunks(request, monkeypatch):
    """Puts the ends of chunks inside strings, escapes and characters, once the head is read."""
    read = input_stream.InputStream._read_chunk
    monkeypatch.setattr(input_stream, "_CHUNK_BYTES", request.param)
    monkeypatch.setattr(
        input_stream.InputStream,
        "_read_chunk",
        lambda self, stream: (
            read(self, stream)
            if hasattr(self, "chunks")
            else b"".join(read(self, stream) for _ in range(20))
        ),
    )


def read_times(tmp_path, *times, **options):
    table = "user;time\n" + "".join(f"ann;{time}\n" for time in times)
    posts, context = read_post_file(write_file(tmp_path, table), **options)
    return [post["time"] for post in posts], context.rejected


@pytest.mark.parametrize("name", EXPECTED)
def test_worked_cases(name, tmp_path, cli):
    printed = cli("inspect", "--posts", str(CASES / name)).stdout
    assert sorted(map(json.loads, printed.splitlines()), key=itemgetter("id")) == EXPECTED[name]
    posts, _ = read_post_file(write_file(tmp_path, gzip.compress((CASES / name).read_bytes())))
    assert list({post["id"]: post for post in posts}.values()) == EXPECTED[name]


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r").rstrip(),
        "Flu study, spring\n\n,,,,,\n" + TABLE + ",,,,,\n\n",
        TABLE.replace("id,user,time,text,lat,lon", "Tweet ID, User,Created At,TEXT,Latitude,lng"),
        TABLE.replace(",", ";").replace("ill;", "ill,").replace(".", ","),
        TABLE.replace(",", "\t").replace("ill\t", "ill,"),
        TABLE.replace("\n2,", "\nid,user,time,text,lat,lon\n2.0,"),
        TABLE.replace("40.73,-73.99", "40.73° N,73.99 W"),
        "\n".join(LINES),
        "\n\n".join(LINES).replace('"text"', '"Tweet"').replace('"lon"', '"long"'),
        "\n".join(LINES).replace('"time"', '"created_at"'),
        "".join(LINES),
        ",\n".join(LINES),
        json.dumps(POSTS),
        json.dumps(POSTS, indent=1),
        json.dumps({"data": POSTS}, indent=1),
        "\n".join(json.dumps(post, indent=1) for post in POSTS),
    ],
)
def test_every_file_variant_gives_the_same_posts(content, tmp_path, chunks):
    posts, context = read_post_file(write_file(tmp_path, content))
    assert (posts, context.examples) == (POSTS, [])


def test_parquet_with_a_name_like_a_pattern_and_nested_columns(tmp_path):
    select = f"""SELECT 1::BIGINT id, {{'id_str': 'ann'}} "user", TIMESTAMPTZ '{TIME}' created_at,
        'hi'::BLOB "text", {{'coordinates': [-73.99, 40.73]}} coordinates, 0 "it's" """
    duckdb.execute(f"COPY ({select}) TO '{tmp_path}/a.parquet'")
    whole = (tmp_path / "a.parquet").read_bytes()
    assert read_post_file(write_file(tmp_path, whole, "*'[x].parquet"))[0] == [build_plain()]
    with pytest.raises(UserError, match="cut off or damaged"):
        read_post_file(write_file(tmp_path, whole[:-20]))


def test_parquet_loses_a_row_for_a_rounded_id_and_none_for_a_stray_byte(tmp_path):
    rows = f"(7::FLOAT, '{TIME}', 'caf\\xE9'::BLOB, NULL::FLOAT), (123456789, '{TIME}', '', NULL)"
    select = f'FROM (VALUES {rows}) AS posts("user", "time", "text", accuracy_m)'
    duckdb.execute(f"COPY ({select}) TO '{tmp_path}/a.parquet'")
    [post], context = read_post_file(tmp_path / "a.parquet")
    assert (post["user"], post["text"], context.rejected) == ("7", "caf\\xE9", {"bad_id": 1})


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (f"who,user,when\nann,x,{TIME}\n", {"user": "who", "time": "When"}),
        (f"ann\t{TIME}\t9\n", {"user": "1", "time": "2"}),
        (json.dumps({"by": {"name": "ann"}, "time": TIME}), {"user": "by.name"}),
    ],
)
def test_columns_can_be_mapped(content, columns, tmp_path):
    posts, _ = read_post_file(write_file(tmp_path, content), columns=columns)
    assert posts == [{"id": "", "user": "ann", "time": TIME, "text": ""}]


def test_mapping_for_another_file_does_not_affect_tweets(tmp_path):
    assert read_post_file(write_file(tmp_path, json.dumps(build_v2())), columns={"user": "who"})[
        0
    ] == [build_plain()]


@pytest.mark.parametrize("content", [TABLE, "\n".join(LINES), f"[{','.join(LINES)}]"])
def test_invalid_byte_in_a_text_is_replaced(content, tmp_path, chunks):
    posts, _ = read_post_file(write_file(tmp_path, content.encode().replace(b"one", b"on\xe9")))
    assert posts[1]["text"] == "on\ufffd\ntwo"


def test_another_encoding_is_read_when_named(tmp_path):
    path = write_file(tmp_path, TABLE.encode("utf-16"))
    assert read_post_file(path, encoding="utf-16")[0] == POSTS


@pytest.mark.parametrize(
    ("content", "cause"),
    [("who,time\nann,1\n", "no column `user`"), (b"PK\x03\x04", "workbook"), (None, "cannot read")],
)
def test_file_error_names_its_cause(content, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        read_post_file(write_file(tmp_path, content) if content else tmp_path / "absent")


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (f"9.06E+17,{TIME},hi", "bad_id"),
        (f'"1,004",{TIME},hi', "bad_id"),
        (f"{{'name': 7}},{TIME},hi", "bad_id"),
        (f"NA,{TIME},hi", "bad_id"),
        (f"bob,{TIME},hi, there", "bad_row"),
        (f'bob,"{TIME}', "bad_row"),
        ("bob,yesterday,hi", "bad_time"),
    ],
)
def test_a_bad_row_is_rejected_alone_with_its_line(row, reason, tmp_path):
    table = f'user,time,text\nann,{TIME},"a\nb"\n{row}\ncy,{TIME},5" of snow\n'
    posts, context = read_post_file(write_file(tmp_path, table))
    assert [post["user"] for post in posts] == ["ann", "cy"]
    assert [example[1:3] for example in context.examples] == [(4, reason)]


@pytest.mark.parametrize(("id_column", "is_visit"), [("id", True), ("tweet_id", False)])
def test_automated_source_patterns_apply_only_to_twitter_tables(id_column, is_visit, tmp_path):
    table = f"{id_column},user,time,lat,lon,source\n1,ann,{TIME},40.73,-73.99,FluAlert\n"
    [post], _ = read_post_file(write_file(tmp_path, table))
    assert ("lat" in post) == is_visit


def test_null_is_no_post_id_and_no_point(tmp_path):
    posts, _ = read_post_file(write_file(tmp_path, f"id,user,time,lat,lon\nNA,ann,{TIME},NA,NA\n"))
    assert posts == [{"id": "", "user": "ann", "time": TIME, "text": ""}]


def test_truncated_line_among_long_pages_rejects_only_itself(tmp_path):
    page = json.dumps({"statuses": [build_v1()] * 1000}, separators=(",", ":"))
    posts, context = read_post_file(write_file(tmp_path, f"{page}\n{page[:5000]}\n{page}\n"))
    assert (len(posts), context.rejected) == (2000, {"bad_json": 1})


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(POSTS)[:-9],
        TABLE[: TABLE.index("two")],
        gzip.compress("\n".join(LINES).encode(), 0)[:-20],
    ],
)
def test_truncated_file_gives_the_preceding_posts(content, tmp_path):
    posts, context = read_post_file(write_file(tmp_path, content))
    assert (posts, context.rejected.total()) == (POSTS[:1], 1)


def test_a_line_past_the_limit_loses_no_other(tmp_path):
    huge = json.dumps(build_plain(pad="x" * limits.MAX_RECORD_BYTES))
    posts, context = read_post_file(write_file(tmp_path, f"{LINES[0]}\n{huge}\n{LINES[1]}\n"))
    assert (posts, context.rejected) == (POSTS, {"too_large": 1})


@pytest.mark.parametrize(
    "time",
    [
        *("6/13/2021 8:15 PM", "13.06.2021 20:15:00", "13/06/21 20:15", "2021/06/13 20:15"),
        *("June 13, 2021 8:15 pm", "13-Jun-2021 22:15 +02:00", "2021-06-13 20:15:00 UTC"),
    ],
)
def test_date_formats(time, tmp_path):
    assert read_times(tmp_path, time) == (["2021-06-13T20:15:00Z"], {})


def test_the_order_of_day_and_month_is_never_guessed(tmp_path):
    ambiguous, june = "02/06/2021 08:15", ["2021-06-02T08:15:00Z"]
    with pytest.raises(UserError, match="--day-first or --month-first"):
        read_times(tmp_path, ambiguous)
    assert read_times(tmp_path, ambiguous, day_first=True)[0] == june
    assert read_times(tmp_path, ambiguous, "13/06/2021 08:15")[0][:1] == june


def test_mixed_day_orders_reject_only_ambiguous_rows(tmp_path):
    ambiguous, day_first, month_first = (f"{day}/2021 08:15" for day in ("02/06", "13/06", "06/13"))
    times, rejected = read_times(tmp_path, ambiguous, day_first, month_first)
    assert (times, rejected) == (["2021-06-13T08:15:00Z"] * 2, {"ambiguous_time": 1})
    times, rejected = read_times(tmp_path, ambiguous, *[day_first] * 30, month_first)
    assert (times[0], rejected) == (TIME, {"bad_time": 1})


def test_timezone_option_applies_to_naive_times(tmp_path):
    inputs = "2021-06-02 04:15", TIME, "2021-11-07 01:30", "2021-06-02 04:15 CST"
    zone = ZoneInfo("America/New_York")
    assert read_times(tmp_path, *inputs, zone=zone) == ([TIME] * 2, {"ambiguous_time": 2})
