"""Encoding records as JSON Lines that the topics' decoders read back unchanged."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np

from broadstreet.core.timestamps import format_time, parse_time
from broadstreet.decoding.locations import REFUSAL_NAMES
from broadstreet.schema.notice_encoding import to_twitter_notice
from broadstreet.schema.records import NO_SYNDROME, Notice, Posts
from broadstreet_models.arrays import Bools, Ints
from broadstreet_models.syndromes import SYNDROME_NAMES

_LINE_PREFIX = b'{"time":"'
TIMESTAMP_SLICE = slice(len(_LINE_PREFIX), len(_LINE_PREFIX) + len("2010-05-18T14:05:00"))
"""The time in a post's line. It comes first, so lines sort by time as bytes."""

_VERDICTS = np.array([False, True, None])  # verdict -1 indexes the last
_SYNDROMES = np.array([*SYNDROME_NAMES, None])
_LANGUAGES = np.array(["other", None])
_REFUSALS = np.array([None, *REFUSAL_NAMES[1:]])

encode_lines = msgspec.json.Encoder().encode_lines


class _Post(msgspec.Struct, gc=False, omit_defaults=True):
    time: str
    id: str
    user: str
    text: str
    lat: float | None = None
    lon: float | None = None
    sick: bool | None = None
    lang: str | None = None
    untrusted: str | None = None
    radius: tuple[float, float] | None = None
    revision: int = 0
    onset: str | None = None
    recovered: bool = False
    syndrome: str | None = None


def encode_posts(posts: Posts) -> bytes:
    """Encode `posts` in the plain format. The lines sort by time as bytes."""
    has_position = ~np.isnan(posts.lat)
    columns = [
        *(format_times(posts.time), posts.id, posts.user, posts.text),
        *(
            mask_with_none(posts.lat, has_position),
            mask_with_none(posts.lon, has_position),
            list_verdicts(posts),
        ),
    ]
    has_case_fields = posts.revision.any() or posts.onset_s.any() or posts.recovered.any()
    has_case_fields |= (posts.syndrome != NO_SYNDROME).any()
    if has_case_fields or posts.refusal.any() or not posts.english.all():
        boxes = zip(posts.lat_radius.tolist(), posts.lon_radius.tolist(), strict=True)
        columns += [
            _LANGUAGES[posts.english.astype(int)].tolist(),
            _REFUSALS[posts.refusal].tolist(),
            [box if any(box) else None for box in boxes],
        ]
    if has_case_fields:
        onsets = np.array(format_times(posts.time - posts.onset_s), object)
        columns += [
            posts.revision.tolist(),
            mask_with_none(onsets, posts.onset_s > 0),
            posts.recovered.tolist(),
            _SYNDROMES[posts.syndrome].tolist(),
        ]
    return encode_lines(list(map(_Post, *columns, strict=True)))


def encode_notices(notices: Iterable[Notice]) -> bytes:
    """Encode `notices` in the format of Twitter's API v1.1."""
    return encode_lines(list(map(to_twitter_notice, notices)))


def encode_follows(rows: Iterable[tuple[str, str, bool, bool]]) -> bytes:
    """Encode `rows`, each a follower, a followee, whether mutual, and whether active."""
    return encode_lines(
        [
            (
                {"user": follower, "friend": followee}
                if mutual
                else {"follower": follower, "followee": followee}
            )
            | ({} if active else {"active": False})
            for follower, followee, mutual, active in rows
        ]
    )


def parse_line_time(line: bytes) -> int:
    """Return the time of a `line` from `encode_posts`."""
    return parse_time(line[TIMESTAMP_SLICE].decode() + "Z")


def get_sort_key(time: int) -> bytes:
    """Return bytes that sort after the line of each post before `time`, and before the rest."""
    return _LINE_PREFIX + format_time(time).encode()


def format_times(times: Ints) -> Sequence[str]:
    """Apply `format_time` to the column `times`."""
    texts: list[str] = np.datetime_as_string(times.astype("M8[s]"), timezone="UTC").tolist()
    return texts


def list_verdicts(posts: Posts) -> list[Any]:
    """Return the `sick` field of each of `posts`: true, false or None."""
    return list(_VERDICTS[posts.verdict])


def mask_with_none(values: Any, mask: Bools) -> list[Any]:
    """Return `values` as a list, with None where `mask` is false."""
    column = np.full(len(values), None)
    column[mask] = values[mask]
    return list(column.tolist())
