"""A decoded batch: columns of posts, and the records that are not posts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from broadstreet_models.arrays import Bools, Floats, Ints, join_lists, take_items

NO_SYNDROME = -1


@dataclass(frozen=True, slots=True)
class Posts:
    """Columns of equal length, in the order of their records. Retweets are already dropped."""

    record: Ints  # the index of each post's record in the batch; a page's posts share one
    id: list[str]  # "" where the post has none
    user: list[str]
    time: Ints  # UTC seconds
    text: list[str]
    english: Bools  # false only where the post is marked as another language
    verdict: NDArray[np.int8]  # from upstream: 1 sick, 0 not, -1 none given
    visit: Bools  # whether lat and lon are a trusted point
    lat: Floats  # the point, trusted or not, else the middle of the place's box, else NaN
    lon: Floats
    lat_radius: Floats  # half the box's height and width in degrees; 0 for a point
    lon_radius: Floats
    refusal: NDArray[np.int8]  # why the position is no visit: a `locations.Refusal`, else 0
    # These three are zero in every row unless they are given.
    revision: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    onset_s: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # from onset to `time`
    recovered: Bools = field(default_factory=lambda: np.empty(0, np.bool_))
    # From upstream: a `Syndrome`, or NO_SYNDROME.
    syndrome: NDArray[np.int8] = field(default_factory=lambda: np.empty(0, np.int8))

    def __post_init__(self) -> None:
        if len(self.syndrome) != len(self):
            object.__setattr__(self, "syndrome", np.full(len(self), NO_SYNDROME, np.int8))
        if len(self.revision) != len(self):
            for name in ("revision", "onset_s", "recovered"):
                object.__setattr__(self, name, np.zeros(len(self), getattr(self, name).dtype))

    def __len__(self) -> int:
        return len(self.time)

    @staticmethod
    @cache
    def empty() -> Posts:
        """Return the shared instance with no posts."""
        ints, floats = np.empty(0, np.int64), np.empty(0)
        flags, codes = np.empty(0, np.bool_), np.empty(0, np.int8)
        return Posts(
            ints, [], [], ints, [], flags, codes, flags, floats, floats, floats, floats, codes
        )

    def take(self, rows: Ints) -> Posts:
        """Return the posts at the indexes `rows`, in that order."""
        columns: list[Any] = [getattr(self, name) for name in self.__slots__]
        taken: list[Any] = [
            take_items(column, rows) if isinstance(column, list) else column[rows]
            for column in columns
        ]
        return Posts(*taken)

    @staticmethod
    def concatenate(parts: Sequence[Posts]) -> Posts:
        """Concatenate `parts`, of which there must be at least one."""
        columns = ([getattr(part, name) for part in parts] for name in Posts.__slots__)
        joined: list[Any] = [
            join_lists(chunks) if isinstance(chunks[0], list) else np.concatenate(chunks)
            for chunks in columns
        ]
        return Posts(*joined)

    @staticmethod
    def merge(parts: Sequence[Posts]) -> Posts:
        """Merge `parts`, of which there must be at least one, in the order of their records."""
        if len(parts) == 1:
            return parts[0]
        posts = Posts.concatenate(parts)
        return posts.take(np.argsort(posts.record, kind="stable"))


class Notice(NamedTuple):
    """Withdraws one post, a user's visits up to a post, or everything about a user."""

    kind: Literal["delete", "scrub_geo", "forget"]
    user: str
    post: str = ""
    time: int | None = None  # of a `scrub_geo`, in UTC seconds, if known

    @property
    def is_undated_scrub(self) -> bool:
        return self.kind == "scrub_geo" and self.time is None


class Follow(NamedTuple):
    """One direction. `{"user", "friend"}` is two of these."""

    follower: str
    followee: str
    active: bool = True


class Label(NamedTuple):
    text: str
    sick: bool


class Reject(NamedTuple):
    record: int
    reason: str  # one of a small fixed set of snake_case words, fit to label a metric
    detail: str = ""  # names the field and the cause, and never quotes the record


@dataclass(slots=True)
class DecodedBatch:
    posts: Posts
    notices: list[Notice] = field(default_factory=list)
    scrub_records: list[int] = field(default_factory=list)  # the record of each `scrub_geo` notice
    follows: list[Follow] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    """Counts of dropped records and points, such as `retweet` and `point:cross_post`."""

    @staticmethod
    def concatenate(parts: Sequence[DecodedBatch], sizes: Sequence[int]) -> DecodedBatch:
        """Concatenate `parts`, which had `sizes` records, and renumber the records."""
        batch, posts = DecodedBatch(Posts.empty()), []
        for part, start in zip(parts, accumulate(sizes, initial=0), strict=False):
            posts.append(replace(part.posts, record=part.posts.record + start))
            batch.notices += part.notices
            batch.scrub_records += (record + start for record in part.scrub_records)
            batch.follows += part.follows
            batch.labels += part.labels
            batch.rejects += (
                reject._replace(record=reject.record + start) for reject in part.rejects
            )
            batch.counts.update(part.counts)
        if posts:
            batch.posts = Posts.concatenate(posts)
        return batch
