"""Encoding post ids as the post numbers that are stored."""

import re
from collections.abc import Sequence

import numpy as np

from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet_models.arrays import Ints
from broadstreet_models.digests import compute_digest
from broadstreet_models.exposure.tombstones import MIN_UNORDERED_POST

_HASH_RANGE = 1 << 61
_NUMBERS = re.compile(r"[0-9]{1,19}+(?:\n[0-9]{1,19}+)*+")  # no id has a line break


def encode_post_ids(
    posts: Sequence[str], users: Sequence[str], pseudonymizer: Pseudonymizer
) -> Ints:
    """Return a non-negative integer for each id in `posts`. Small numeric ids keep their order.

    A tweet's id identifies its author, so with a secret key each of `users` has a secret offset.
    """
    if not _NUMBERS.fullmatch(lines := "\n".join(posts)):
        lines = "\n".join(
            [post if _NUMBERS.fullmatch(post) else str(MIN_UNORDERED_POST) for post in posts]
        )
    numbers = np.fromstring(lines, np.uint64, len(posts), sep="\n")
    column = np.minimum(numbers, MIN_UNORDERED_POST).astype(np.int64)
    for row in np.flatnonzero(column == MIN_UNORDERED_POST).tolist():
        column[row] += compute_digest(posts[row]) % _HASH_RANGE if posts[row] else 0
    if pseudonymizer.has_key and users:
        column += [
            int.from_bytes(pseudonymizer.compute_keyed_hash("posts", user)) % _HASH_RANGE
            for user in users
        ]
    return column
