"""Typed decoding of just the fields that the job needs, with no checks beyond their types."""

import html
import os
from datetime import datetime
from functools import lru_cache

from msgspec import Struct, json


class Post(Struct, gc=False):
    id: str
    user: str
    time: datetime
    text: str
    lat: float | None = None
    lon: float | None = None

    @staticmethod
    def to_columns(posts):
        """Return ids, users, UTC seconds, texts, latitudes and longitudes."""
        return (
            [post.id for post in posts],
            [post.user for post in posts],
            [post.time.timestamp() for post in posts],
            [post.text for post in posts],
            [post.lat for post in posts],
            [post.lon for post in posts],
        )


class _Author(Struct, gc=False):
    id_str: str


class _Point(Struct, gc=False):
    coordinates: tuple[float, float]


class Tweet(Struct, gc=False):
    id_str: str
    user: _Author
    created_at: str
    text: str
    coordinates: _Point | None = None

    @staticmethod
    def to_columns(tweets):
        return (
            [tweet.id_str for tweet in tweets],
            [tweet.user.id_str for tweet in tweets],
            [_parse_created_at(tweet.created_at) for tweet in tweets],
            [html.unescape(tweet.text) for tweet in tweets],
            [tweet.coordinates and tweet.coordinates.coordinates[1] for tweet in tweets],
            [tweet.coordinates and tweet.coordinates.coordinates[0] for tweet in tweets],
        )


def _parse_created_at(created_at):
    hour = _parse_hour(created_at[:13], created_at[19:])
    return hour + 60 * int(created_at[14:16]) + int(created_at[17:19])


@lru_cache(4096)
def _parse_hour(start, end):
    return datetime.strptime(start + end, "%a %b %d %H %z %Y").timestamp()


# The worker detects each record's format. These programs get it from the environment.
Record = Tweet if os.environ.get("BENCHMARK_RAW") else Post
decode = json.Decoder(Record).decode
