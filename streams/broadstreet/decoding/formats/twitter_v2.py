"""X's API v2: streamed, in pages, or flattened by twarc2."""

from collections.abc import Mapping, Sequence
from typing import Self

from msgspec import Struct

from broadstreet.decoding.case_fields import find_revision
from broadstreet.decoding.formats.common import Entities, Point, list_links
from broadstreet.decoding.locations import UNKNOWN_BOX, Box, create_box, locate_posts
from broadstreet.decoding.raw_columns import RawColumns, RecordFormat, unescape_texts
from broadstreet.schema.ids import Id
from broadstreet_models.arrays import Floats


class Bounds(Struct, gc=False):
    bbox: list[float] | None = None


class Geo(Struct, gc=False):
    coordinates: Point | None = None
    place_id: str | None = None
    geo: Bounds | None = None

    def get_box(self) -> Box | None:
        if self.geo and self.geo.bbox:
            return create_box(self.geo.bbox)
        return UNKNOWN_BOX if self.geo or self.place_id else None


class Place(Struct, gc=False):
    id: str | None = None
    geo: Bounds | None = None


class Includes(Struct, gc=False):
    """The expansions. `includes.tweets` is not read: those were quoted or retweeted."""

    places: list[Place] | None = None

    def get_bounds(self) -> dict[str | None, Bounds | None]:
        return {place.id: place.geo for place in self.places or ()}


class Note(Struct, gc=False):
    text: str | None = None
    entities: Entities | None = None


class Reference(Struct, gc=False):
    type: str | None = None


class Tweet(RecordFormat, kw_only=True):
    id: Id
    author_id: Id | None = None
    created_at: str | int | None = None
    text: str | None = None
    lang: str | None = None
    source: str | None = None
    geo: Geo | None = None
    entities: Entities | None = None
    note_tweet: Note | None = None
    note_post: Note | None = None
    referenced_tweets: list[Reference] | None = None
    referenced_posts: list[Reference] | None = None
    edit_history_tweet_ids: list[Id] | None = None
    edit_history_post_ids: list[Id] | None = None

    @classmethod
    def to_columns(cls, records: list[Self]) -> RawColumns:
        texts = [
            ((note := t.note_tweet or t.note_post) and note.text) or t.text or "" for t in records
        ]
        geos = {row: t.geo for row, t in enumerate(records) if t.geo}
        return RawColumns(
            [
                edits[0] if (edits := t.edit_history_tweet_ids or t.edit_history_post_ids) else t.id
                for t in records
            ],
            [t.author_id for t in records],
            [t.created_at for t in records],
            unescape_texts(texts),
            [t.sick for t in records],
            [t.lang for t in records],
            retweets=[
                row
                for row, t in enumerate(records)
                for reference in t.referenced_tweets or t.referenced_posts or ()
                if reference.type and reference.type.strip().lower() in ("retweeted", "reposted")
            ],
            case_fields={
                row: find_revision(t.id, edits)
                for row, t in enumerate(records)
                if (edits := t.edit_history_tweet_ids or t.edit_history_post_ids)
                and edits[0] != t.id
            },
            located=(list(geos), _locate_tweets(records, geos)) if geos else None,
        )

    def attach_place(self, bounds: Mapping[str | None, Bounds | None]) -> None:
        """Set the box of the tweet's place from `bounds`, as twarc2's flattening does."""
        if self.geo and self.geo.place_id and not self.geo.geo:
            self.geo.geo = bounds.get(self.geo.place_id)


def _locate_tweets(records: Sequence[Tweet], geo_by_row: dict[int, Geo]) -> Floats:
    tweets, geos = [records[row] for row in geo_by_row], list(geo_by_row.values())
    return locate_posts(
        [geo.coordinates.coordinates if geo.coordinates else None for geo in geos],
        lambda row: geos[row].get_box(),
        [t.source for t in tweets],
        [
            list_links(t.entities, note.entities)
            if (note := t.note_tweet or t.note_post)
            else (t.entities.urls if t.entities else None)
            for t in tweets
        ],
    )


class Flattened(Tweet, kw_only=True):
    author_id: Id
    user: None = None


class Streamed(RecordFormat, kw_only=True):
    data: Tweet
    includes: Includes | None = None
    user: None = None
    author_id: None = None

    @classmethod
    def to_columns(cls, records: list[Self]) -> RawColumns:
        for record in records:
            if record.data.geo and record.includes:
                record.data.attach_place(record.includes.get_bounds())
            if record.sick is not None:
                record.data.sick = record.sick
        return Tweet.to_columns([record.data for record in records])
