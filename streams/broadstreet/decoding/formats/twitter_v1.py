"""Twitter's API v1.1, and the search API that came before it."""

import re
from collections.abc import Sequence
from typing import Self

from msgspec import Raw, Struct

from broadstreet.decoding.case_fields import find_revision
from broadstreet.decoding.formats.common import (
    Account,
    EditHistory,
    Entities,
    Point,
    Polygon,
    get_polygon_box,
    list_links,
    swap_coordinates,
)
from broadstreet.decoding.locations import Box, locate_posts
from broadstreet.decoding.raw_columns import RawColumns, RecordFormat, unescape_texts
from broadstreet.schema.ids import Id
from broadstreet_models.arrays import Floats

_FILLED_OBJECT = re.compile(rb'\{\s*"')


class Place(Struct, gc=False):
    bounding_box: Polygon | None = None


class Extension(Struct, gc=False):
    full_text: str | None = None
    entities: Entities | None = None


class Status(RecordFormat, kw_only=True):
    created_at: str | int
    id: Id | None = None
    id_str: Id | None = None
    text: str | None = None
    full_text: str | None = None
    source: str | None = None
    geo: Point | None = None
    coordinates: Point | None = None
    place: Place | None = None
    retweeted_status: Raw = Raw()
    extended_tweet: Extension | None = None
    entities: Entities | None = None
    lang: str | None = None
    edit_history: EditHistory | None = None

    @classmethod
    def to_columns_with_users(cls, users: list[object], records: list[Self]) -> RawColumns:
        texts = [
            (t.extended_tweet and t.extended_tweet.full_text) or t.full_text or t.text or ""
            for t in records
        ]
        rows = [row for row, t in enumerate(records) if t.coordinates or t.geo or t.place]
        return RawColumns(
            [
                (t.edit_history and t.edit_history.initial_tweet_id) or t.id_str or t.id
                for t in records
            ],
            users,
            [t.created_at for t in records],
            unescape_texts(texts),
            [t.sick for t in records],
            [t.lang for t in records],
            retweets=[
                row
                for row, t in enumerate(records)
                if t.retweeted_status and _is_filled_object(t.retweeted_status)
            ],
            case_fields={
                row: find_revision(t.id_str or t.id, t.edit_history.list_ids())
                for row, t in enumerate(records)
                if t.edit_history
            },
            located=(rows, _locate_tweets([records[row] for row in rows])) if rows else None,
        )

    def get_box(self) -> Box | None:
        return get_polygon_box(self.place.bounding_box) if self.place else None


def _is_filled_object(value: Raw) -> bool:
    """Return whether `value` is an object with a member. R writes `{}` for null."""
    return bool(_FILLED_OBJECT.match(memoryview(value)))


def _locate_tweets(tweets: Sequence[Status]) -> Floats:
    return locate_posts(
        [(t.coordinates and t.coordinates.coordinates) or swap_coordinates(t.geo) for t in tweets],
        lambda row: tweets[row].get_box(),
        [t.source for t in tweets],
        [
            list_links(t.entities, t.extended_tweet.entities)
            if t.extended_tweet
            else (t.entities.urls if t.entities else None)
            for t in tweets
        ],
    )


class Tweet(Status, kw_only=True):
    user: Account

    @classmethod
    def to_columns(cls, records: list[Self]) -> RawColumns:
        return cls.to_columns_with_users([t.user.id_str or t.user.id for t in records], records)


class SearchResult(Status, kw_only=True):
    """A result of the 2010 search API, which the paper's authors used."""

    from_user_id: Id
    from_user_id_str: Id | None = None
    iso_language_code: str | None = None
    user: None = None
    author_id: None = None
    data: None = None
    actor: None = None

    @classmethod
    def to_columns(cls, records: list[Self]) -> RawColumns:
        raw_columns = cls.to_columns_with_users(
            [t.from_user_id_str or t.from_user_id for t in records], records
        )
        raw_columns.lang = [t.iso_language_code for t in records]
        return raw_columns
