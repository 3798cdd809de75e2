"""snscrape's JSON Lines."""

from collections.abc import Sequence
from typing import Self

from msgspec import Struct, field

from broadstreet.decoding.formats.common import Account
from broadstreet.decoding.locations import UNKNOWN_BOX, Link, LonLat, locate_posts
from broadstreet.decoding.raw_columns import AnyObject, RawColumns, RecordFormat, unescape_texts
from broadstreet.schema.ids import Id
from broadstreet_models.arrays import Floats


class Coordinates(Struct, gc=False):
    latitude: float
    longitude: float


class TextLink(Struct, gc=False):
    url: str | None = None


class Tweet(RecordFormat, kw_only=True):
    id: Id | None = None
    date: str | int
    user: Account
    raw_content: str | None = field(default=None, name="rawContent")
    content: str | None = None
    lang: str | None = None
    source: str | None = None
    source_label: str | None = field(default=None, name="sourceLabel")
    links: list[TextLink] | None = None
    outlinks: list[str] | None = None
    retweeted: AnyObject | None = field(default=None, name="retweetedTweet")
    coordinates: Coordinates | None = None
    place: AnyObject | None = None
    created_at: None = None

    @classmethod
    def to_columns(cls, records: list[Self]) -> RawColumns:
        rows = [row for row, t in enumerate(records) if t.coordinates or t.place]
        return RawColumns(
            [t.id for t in records],
            [t.user.id_str or t.user.id for t in records],
            [t.date for t in records],
            unescape_texts([t.raw_content or t.content or "" for t in records]),
            [t.sick for t in records],
            [t.lang for t in records],
            retweets=[row for row, t in enumerate(records) if t.retweeted],
            located=(rows, _locate_tweets([records[row] for row in rows])) if rows else None,
        )

    def get_point(self) -> LonLat | None:
        """Return the point, unless the tweet has a place: it may then be a corner of its box."""
        point = self.coordinates
        return (point.longitude, point.latitude) if point and not self.place else None

    def list_urls(self) -> list[str | None]:
        return [*(link.url for link in self.links or ()), *(self.outlinks or ())]


def _locate_tweets(tweets: Sequence[Tweet]) -> Floats:
    return locate_posts(
        [t.get_point() for t in tweets],
        lambda row: UNKNOWN_BOX,
        [t.source_label or t.source for t in tweets],
        [[*map(Link, t.list_urls())] for t in tweets],
    )
