"""Which facts their authors have withdrawn. A withdrawal holds whether it comes first or last."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from broadstreet_models.arrays import Bools, Ints, Records, is_member

DELETE, SCRUB, FORGET, SCRUB_TIME, REVISE = range(5)

WITHDRAWAL = np.dtype([("kind", "i1"), ("user", "<i8"), ("post", "<i8")])
"""`user` is a digest. DELETE covers one post, SCRUB the visits up to one, and FORGET everything.

A SCRUB_TIME row holds a SCRUB's time in `post`. It decides where post numbers have no order.
A REVISE row holds a revision's post number, and covers the lower revisions of that post.
"""

MIN_UNORDERED_POST = 1 << 62
"""Post numbers from 0 up to this rise with the post's id. All others may be hashes.

A revision above 0 has a negative number: the sign bit, a zero, the revision, and a hash of the
original's number. So its facts are distinct from those that it replaces, in any order of arrival.
"""

MAX_REVISION = (1 << 20) - 1
_HASH_BITS = 42
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(slots=True)
class _Scrub:
    """All of one user's scrub notices."""

    max_post: int = -1  # the highest ordered post number that one names
    names_unordered_post: bool = False
    max_time: int | None = None  # None if version 0.1.0 stored them, which covers any time

    def is_visit_covered(self, post: int, time: int) -> bool:
        is_ordered = 0 <= post < MIN_UNORDERED_POST
        if is_ordered and post <= self.max_post:
            return True
        is_order_unknown = self.names_unordered_post or not is_ordered
        return is_order_unknown and (self.max_time is None or time <= self.max_time)


class Withdrawals:
    """A set of WITHDRAWAL rows. In each method, `user` holds digests and `post` post numbers."""

    def __init__(self) -> None:
        self.forgotten: set[int] = set()
        self._deleted: set[int] = set()  # post keys
        self._max_revisions: dict[int, int] = {}  # by post key
        self._scrubbed_posts: set[int] = set()  # keys of the posts that scrubs name
        self._scrubs: defaultdict[int, _Scrub] = defaultdict(_Scrub)

    def add(self, withdrawals: Records) -> None:
        """Add WITHDRAWAL rows. Their order and repeats have no effect."""
        kind, user, post = withdrawals["kind"], withdrawals["user"], withdrawals["post"]
        keys, is_revision = user ^ _hash_posts(post), kind == REVISE
        self._deleted.update(keys[kind == DELETE].tolist())
        self._scrubbed_posts.update(keys[kind == SCRUB].tolist())
        revisions = _get_revisions(post[is_revision]).tolist()
        for key, revision in zip(keys[is_revision].tolist(), revisions, strict=True):
            self._max_revisions[key] = max(revision, self._max_revisions.get(key, 0))
        self.forgotten.update(user[kind == FORGET].tolist())
        for _, user_digest, post_number in withdrawals[kind == SCRUB].tolist():
            scrub = self._scrubs[user_digest]
            if post_number < MIN_UNORDERED_POST:
                scrub.max_post = max(scrub.max_post, post_number)
            else:
                scrub.names_unordered_post = True
        for _, user_digest, time in withdrawals[kind == SCRUB_TIME].tolist():
            scrub = self._scrubs[user_digest]
            scrub.max_time = time if scrub.max_time is None else max(scrub.max_time, time)

    def replace(self, withdrawals: Records) -> None:
        """Keep only `withdrawals`, so that expired rows stop applying."""
        for collection in (self.forgotten, self._deleted, self._scrubbed_posts, self._scrubs):
            collection.clear()
        self._max_revisions.clear()
        self.add(withdrawals)

    def extend_scrubs(self, user: Ints, post: Ints, time: Ints) -> list[int]:
        """Raise each scrub's time to that of the post that it names, which it cannot precede.

        Returns the indexes of the posts that raised one.
        """
        indexes = []
        if self._scrubbed_posts:
            is_named = is_member(user ^ _hash_posts(post), self._scrubbed_posts)
            for index in np.flatnonzero(is_named).tolist():
                scrub = self._scrubs[int(user[index])]
                if scrub.max_time is not None and time[index] > scrub.max_time:
                    scrub.max_time = int(time[index])
                    indexes.append(index)
        return indexes

    def find_covered(self, user: Ints, post: Ints, visit: Bools, time: Ints) -> Bools:
        """Return which facts are withdrawn. `visit` is false for the other kinds of fact."""
        keys = user ^ _hash_posts(post)
        covered = is_member(user, self.forgotten) | is_member(keys, self._deleted)
        if self._max_revisions:
            max_revisions = map(self._max_revisions.get, keys.tolist(), repeat(0), strict=False)
            covered |= _get_revisions(post) < np.fromiter(max_revisions, np.int64, len(keys))
        if self._scrubs:
            rows = np.flatnonzero(visit & is_member(user, self._scrubs.keys()))
            columns = (column[rows].tolist() for column in (user, post, time))
            covered[rows] |= np.fromiter(
                (
                    self._scrubs[user_digest].is_visit_covered(post_number, visit_time)
                    for user_digest, post_number, visit_time in zip(*columns, strict=True)
                ),
                np.bool_,
            )
        return covered


def encode_revisions(post: Ints, revision: Ints) -> Ints:
    """Return the post number of each `revision` of the original that has the number `post`."""
    revised = np.iinfo(np.int64).min | revision << _HASH_BITS | _hash_posts(post)
    return np.where(revision > 0, revised, post)


def build_scrub_times(user: Ints, time: Ints) -> Records:
    """Return a SCRUB_TIME row for each digest in `user`."""
    rows = np.empty(len(user), WITHDRAWAL)
    rows["kind"], rows["user"], rows["post"] = SCRUB_TIME, user, time
    return rows


def _hash_posts(post: Ints) -> Ints:
    """Return a hash that all revisions of a post share. XOR with a user's digest gives its key."""
    hashes = (post.view(np.uint64) * _MULTIPLIER >> np.uint64(64 - _HASH_BITS)).view(np.int64)
    return np.where(post < 0, post & ((1 << _HASH_BITS) - 1), hashes)


def _get_revisions(post: Ints) -> Ints:
    return np.where(post < 0, post >> _HASH_BITS & MAX_REVISION, 0)
