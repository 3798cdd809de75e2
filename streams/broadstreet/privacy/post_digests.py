"""The 64-bit digests by which area counts identify authors and posts.

With `aggregate_only`, `feed` sends these digests in place of ids. The worker uses such a digest
unchanged, so a post has the same digest whether `feed` or another producer sent it.
"""

import hashlib
import re
import zlib
from collections.abc import Sequence
from itertools import compress

import numpy as np

from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.schema.records import Posts
from broadstreet.settings import Settings
from broadstreet_models.areas.row_encoding import Digests, hash_texts, mix_hash
from broadstreet_models.arrays import Ints

_DIGEST_PREFIX = "digest:"
_DIGEST_ID = re.compile(_DIGEST_PREFIX + "([0-9a-f]{16})")


class PostDigester:
    """Computes digests salted with `settings.prefix` and `settings.secret_key`."""

    def __init__(self, settings: Settings) -> None:
        secret = f"areas:{settings.prefix}:{settings.secret_key or ''}".encode()
        self._salt = int.from_bytes(hashlib.sha256(secret).digest()[:8])
        self._accepts_digest_ids = settings.aggregate_only

    def digest_authors(self, users: Sequence[str]) -> Digests:
        """Return the digest of each id in `users`."""
        return self.digest_ids(users, np.full(len(users), self._salt, np.uint64))

    def digest_posts(self, posts: Posts, authors: Digests) -> Digests:
        """Digest each post's author and id or, with no id, its author, time, position and text."""
        result = self.digest_ids(posts.id, authors)
        if not all(posts.id):
            missing = ~np.fromiter(map(bool, posts.id), np.bool_, len(posts))
            texts = map(str.encode, compress(posts.text, missing.tolist()))
            state = mix_hash(result[missing], np.fromiter(map(zlib.crc32, texts), np.int64))
            for column in (posts.time, posts.lat, posts.lon):
                state = mix_hash(state, column[missing].view(np.int64))
            result[missing] = state
        return result

    def digest_ids(self, ids: Sequence[str], seeds: Digests) -> Digests:
        """Digest each of `ids` from its seed. An id from `format_digest_ids` is its own digest."""
        result = hash_texts(ids, seeds)
        if self._accepts_digest_ids and _DIGEST_PREFIX in "".join(ids):
            matches = list(map(_DIGEST_ID.fullmatch, ids))
            packed = bytes.fromhex("".join(match[1] for match in matches if match))
            result[np.fromiter(map(bool, matches), np.bool_)] = np.frombuffer(packed, ">u8")
        return result


def hash_recent_authors(users: Sequence[str], pseudonymizer: Pseudonymizer) -> Ints:
    """Return 16 bits for each of `users`: enough to count authors, too few to name one."""
    salt = int.from_bytes(pseudonymizer.compute_keyed_hash("authors", "")[:8])
    hashes = hash_texts(users, np.full(len(users), salt, np.uint64))
    return (hashes >> np.uint64(48)).astype(np.int64)


def format_digest_ids(values: Digests) -> list[str]:
    """Format each digest in `values` as an id, such as `digest:00000000000000ff`."""
    return [f"{_DIGEST_PREFIX}{value:016x}" for value in values.tolist()]


def add_digest_ids(cohort: frozenset[str], settings: Settings) -> frozenset[str]:
    """Return `cohort` with the ids under which `feed` sends its members' posts."""
    if not settings.aggregate_only:
        return cohort
    return cohort.union(format_digest_ids(PostDigester(settings).digest_authors(list(cohort))))
