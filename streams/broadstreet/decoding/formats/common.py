"""Objects that several of Twitter's formats share."""

from msgspec import Raw, Struct

from broadstreet.decoding.locations import UNKNOWN_BOX, Box, Link, LonLat, compute_polygon_box
from broadstreet.schema.ids import Id


class Point(Struct, gc=False):
    """Which of the two numbers comes first depends on the format."""

    coordinates: tuple[float, float] | None = None


class Polygon(Struct, gc=False):
    coordinates: Raw = Raw()


class Entities(Struct, gc=False):
    urls: list[Link] | None = None


class Account(Struct, gc=False):
    """`id_str` is preferred, as tools that read numbers as floats round `id`."""

    id: Id | None = None
    id_str: Id | None = None


class EditHistory(Struct, gc=False):
    initial_tweet_id: Id | None = None
    edit_tweet_ids: list[Id] | None = None

    def list_ids(self) -> list[Id]:
        """Return the ids of the tweet's versions, oldest first."""
        return self.edit_tweet_ids or ([self.initial_tweet_id] if self.initial_tweet_id else [])


def swap_coordinates(point: Point | None) -> LonLat | None:
    """Return the longitude and latitude of a `point` that has its latitude first."""
    return point.coordinates[::-1] if point and point.coordinates else None


def get_polygon_box(polygon: Polygon | None) -> Box:
    """Return the bounding box of `polygon`, or `UNKNOWN_BOX` if there is none."""
    return compute_polygon_box(polygon.coordinates) if polygon else UNKNOWN_BOX


def list_links(*entities: Entities | None) -> list[Link]:
    """Return the links of all `entities`."""
    return [link for group in entities if group for link in group.urls or ()]
