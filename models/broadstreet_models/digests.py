"""Digests, which are stored where a user's id must not be."""

import hashlib
from collections.abc import Sequence

lazy import numpy as np

lazy from broadstreet_models.arrays import Ints, hash_values, take_items

_EMPTY_HASHER = hashlib.blake2b(digest_size=8)  # copying it is quicker than creating one
_CACHE_SLOT_COUNT = 1 << 19


def compute_digest(text: str) -> int:
    """Return a stable, signed 64-bit hash of `text`."""
    return int.from_bytes(_hash_text(text), signed=True)


def compute_digests(texts: Sequence[str]) -> Ints:
    """Return `compute_digest` of each of `texts`, hashing each distinct text once."""
    _, first_rows, indexes = np.unique(hash_values(texts), return_index=True, return_inverse=True)
    packed = b"".join([_hash_text(text) for text in take_items(texts, first_rows)])
    return np.frombuffer(packed, ">i8").astype("<i8")[indexes]


class DigestCache:
    """A direct-mapped cache of digests by `hash`, so it holds no id. Not thread-safe."""

    def __init__(self) -> None:
        self._entries = np.zeros(_CACHE_SLOT_COUNT, [("key", "i8"), ("digest", "<i8")])

    def compute_digests(self, texts: Sequence[str]) -> Ints:
        """Return `compute_digest` of each of `texts`."""
        keys = ~hash_values(texts)  # never 0, which marks an empty slot, as `hash` is never -1
        slots = keys & (_CACHE_SLOT_COUNT - 1)
        entries = self._entries.take(slots)
        if len(rows := np.flatnonzero(entries["key"] != keys)):
            entries["key"], entries["digest"][rows] = keys, compute_digests(take_items(texts, rows))
            self._entries.put(slots[rows], entries.take(rows))
        return entries["digest"].copy()


def _hash_text(text: str) -> bytes:
    hasher = _EMPTY_HASHER.copy()
    hasher.update(text.encode())
    return hasher.digest()
