"""Invented records in each format, and short ways to read them."""

import json
from pathlib import Path

from broadstreet.core.timestamps import format_time
from broadstreet.files.decoder_factory import create_decoder
from broadstreet.files.posts import read_posts
from broadstreet.files.read_context import ReadContext
from broadstreet.settings import Settings

CASES = Path(__file__).parents[1] / "cases" / "formats"
TIME = "2021-06-02T08:15:00Z"
LAT, LON = 40.73, -73.99
PLACE = {"bounding_box": {"coordinates": [[[-74, 40], [-74, 41], [-73, 41], [-73, 40]]]}}


def build_plain(**fields):
    return {"id": "1", "user": "ann", "time": TIME, "text": "hi", "lat": LAT, "lon": LON} | fields


def build_v1(**fields):
    return {
        "id_str": "1",
        "user": {"id_str": "ann"},
        "created_at": "Wed Jun 02 08:15:00 +0000 2021",
        "text": "hi",
        "coordinates": {"coordinates": [LON, LAT]},
    } | fields


def build_v2(**fields):
    geo = {"coordinates": {"coordinates": [LON, LAT]}}
    return {"id": "1", "author_id": "ann", "created_at": TIME, "text": "hi", "geo": geo} | fields


def build_gnip(**fields):
    return {
        "id": "tag:search.twitter.com,2005:1",
        "actor": {"id": "id:twitter.com:ann"},
        "postedTime": TIME,
        "verb": "post",
        "body": "hi",
        "geo": {"coordinates": [LAT, LON]},
    } | fields


def build_snscrape(**fields):
    point = {"latitude": LAT, "longitude": LON}
    post = {"id": 1, "user": {"id": "ann"}, "date": TIME, "rawContent": "hi", "coordinates": point}
    return post | fields


def encode_records(records):
    return [r if r is None or isinstance(r, bytes) else json.dumps(r).encode() for r in records]


def decode_records(*records, **settings):
    return create_decoder(Settings(**settings)).decode_tweets(encode_records(records))


def list_posts(posts):
    """As plain posts, with `lat` and `lon` only for visits."""
    return [
        {"id": posts.id[row], "user": posts.user[row], "time": format_time(int(posts.time[row]))}
        | {"text": posts.text[row]}
        | ({"lat": posts.lat[row], "lon": posts.lon[row]} if posts.visit[row] else {})
        for row in range(len(posts))
    ]


def list_reject_reasons(decoded):
    return [reject.reason for reject in decoded.rejects]


def write_file(directory, content, name="input"):
    path = directory / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read_post_file(path, **options):
    """The file's posts, and its `ReadContext`."""
    context = ReadContext(**options)
    batches = read_posts(path, context, Settings())
    return [post for decoded in batches for post in list_posts(decoded.posts)], context
