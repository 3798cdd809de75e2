"""The plain post format."""

from math import nan
from typing import Any, Self

from broadstreet.decoding.case_fields import CaseFields
from broadstreet.decoding.locations import (
    REFUSAL_NAMES,
    Position,
    Refusal,
    classify_source,
    to_matrix,
)
from broadstreet.decoding.raw_columns import RawColumns, RecordFormat, to_float_column
from broadstreet.schema.ids import Id

_REFUSALS = {name: code for code, name in enumerate(REFUSAL_NAMES) if code}


class BasicPost(RecordFormat, kw_only=True, forbid_unknown_fields=True):
    """A plain post that has no other key, which decodes faster than `Plain`."""

    id: Id | None = ""
    user: Id
    time: str | int | float
    text: str | None = ""
    lat: float | None = nan
    lon: float | None = nan
    lang: str | None = None

    @classmethod
    def to_columns(cls, records: list[Self]) -> RawColumns:
        return RawColumns(
            [post.id for post in records],
            [post.user for post in records],
            [post.time for post in records],
            [post.text or "" for post in records],
            [post.sick for post in records],
            [post.lang for post in records],
            lat=to_float_column([post.lat for post in records]),
            lon=to_float_column([post.lon for post in records]),
        )


class Plain(BasicPost, kw_only=True, forbid_unknown_fields=False):
    accuracy_m: float | None = None
    untrusted: str | None = None
    radius: tuple[float, float] | None = None
    source: Any = None
    latitude: float | None = None
    longitude: float | None = None
    lng: float | None = None
    revision: int | None = None
    onset: str | int | float | None = None
    recovered: bool | None = None
    syndrome: str | None = None

    @classmethod
    def to_columns(cls, records: list[Self]) -> RawColumns:
        raw_columns = super().to_columns(records)
        if [
            post
            for post in records
            if post.accuracy_m is not None
            or post.untrusted is not None
            or post.source is not None
            or post.latitude is not None
            or post.longitude is not None
            or post.lng is not None
            or post.revision is not None
            or post.onset is not None
            or post.recovered is not None
            or post.syndrome is not None
        ]:
            cls._add_rare_fields(records, raw_columns)
        return raw_columns

    @classmethod
    def _add_rare_fields(cls, records: list[Self], raw_columns: RawColumns) -> None:
        raw_columns.case_fields = {
            row: CaseFields(post.revision, post.onset, post.recovered, post.syndrome)
            for row, post in enumerate(records)
            if post.revision or post.onset or post.recovered or post.syndrome
        }
        raw_columns.accuracy_m = to_float_column([post.accuracy_m or 0.0 for post in records])
        positions = {
            row: post.get_position()
            for row, post in enumerate(records)
            if post.untrusted
            or post.source
            or post.latitude is not None
            or post.longitude is not None
            or post.lng is not None
        }
        raw_columns.located = list(positions), to_matrix(list(positions.values()), 5)

    def get_position(self) -> Position:
        """Return the position, for a post that has one of the rare position fields."""
        lat, lon = _coalesce(self.latitude, self.lat), _coalesce(self.longitude, self.lng, self.lon)
        if self.untrusted:
            height, width = self.radius or (0.0, 0.0)
            if not (0 <= height <= 90 and 0 <= width <= 180):
                height, width = 90.0, 180.0
            return lat, lon, height, width, _REFUSALS.get(self.untrusted, Refusal.INACCURATE)
        has_source_and_point = isinstance(self.source, str) and abs(lat) + abs(lon) > 0
        return (
            lat,
            lon,
            0.0,
            0.0,
            (has_source_and_point and classify_source(self.source, is_twitter=False)) or 0,
        )


def _coalesce(*values: float | None) -> float:
    for value in values:
        if value is not None:
            return value
    return nan
