"""Gnip's Activity Streams."""

from collections.abc import Sequence
from typing import Literal, Self

from msgspec import Struct, field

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
from broadstreet.decoding.locations import Box, Link, locate_posts
from broadstreet.decoding.raw_columns import RawColumns, RecordFormat, unescape_texts
from broadstreet.schema.ids import Id
from broadstreet_models.arrays import Floats


class App(Struct, gc=False):
    name: str | None = field(default=None, name="displayName")


class Location(Struct, gc=False):
    geo: Polygon | None = None


class LongObject(Struct, gc=False):
    body: str | None = None
    twitter_entities: Entities | None = None


class Activity(RecordFormat, kw_only=True):
    id: Id | None = None
    verb: Literal["post", "share"] | None = None
    posted_time: str = field(name="postedTime")
    actor: Account
    body: str | None = None
    long_object: LongObject | None = None
    generator: App | None = None
    geo: Point | None = None
    location: Location | None = None
    twitter_entities: Entities | None = None
    gnip: Entities | None = None
    twitter_lang: str | None = None
    edit_history: EditHistory | None = None
    user: None = None
    author_id: None = None
    data: None = None

    @classmethod
    def to_columns(cls, records: list[Self]) -> RawColumns:
        rows = [row for row, a in enumerate(records) if a.geo or a.location]
        return RawColumns(
            [
                strip_id_prefix((a.edit_history and a.edit_history.initial_tweet_id) or a.id)
                for a in records
            ],
            [strip_id_prefix(a.actor.id) for a in records],
            [a.posted_time for a in records],
            unescape_texts(
                [(a.long_object and a.long_object.body) or a.body or "" for a in records]
            ),
            [a.sick for a in records],
            [a.twitter_lang for a in records],
            retweets=[row for row, a in enumerate(records) if a.verb == "share"],
            case_fields={
                row: find_revision(strip_id_prefix(a.id), a.edit_history.list_ids())
                for row, a in enumerate(records)
                if a.edit_history
            },
            located=(rows, _locate_activities([records[row] for row in rows])) if rows else None,
        )

    def get_box(self) -> Box | None:
        return get_polygon_box(self.location.geo) if self.location else None

    def list_links(self) -> list[Link]:
        long_entities = self.long_object.twitter_entities if self.long_object else None
        return list_links(self.twitter_entities, self.gnip, long_entities)


def _locate_activities(activities: Sequence[Activity]) -> Floats:
    return locate_posts(
        [swap_coordinates(a.geo) for a in activities],
        lambda row: activities[row].get_box(),
        [a.generator.name if a.generator else None for a in activities],
        [a.list_links() for a in activities],
    )


def strip_id_prefix[T](value: T) -> T | str:
    """Strip a prefix such as `id:twitter.com:` or `tag:search.twitter.com,2012:user/`."""
    return value.rpartition(":")[2].removeprefix("user/") if isinstance(value, str) else value
