"""The row that is stored for a post while its day is open: a digest and a fact, 64 bits each.

The digest identifies duplicates. The fact packs, from its highest bits down:

    author bucket (6) | local hour (5) | area (36) | author mark (16) | sick (1)

The mark is a hash of the author, day and area, so marks cannot be joined into a path. The bucket
is a hash of the author and day. Many authors share each bucket, and the number of distinct buckets
is a lower bound on the number of authors across areas. Format 1 stored bucket 0.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from broadstreet_models.arrays import Bools, Bytes, Ints
from broadstreet_models.jit import kernel

Digests = NDArray[np.uint64]

AREA_SHIFT = 17
AREA_BITS = 36
HOUR_SHIFT = AREA_SHIFT + AREA_BITS
BUCKET_SHIFT = HOUR_SHIFT + 5
BUCKET_COUNT = 1 << (64 - BUCKET_SHIFT)
SYNDROME_BITS = 2
GROUP_BITS = 6

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF_WIDTH = np.uint64(32)
_MARK_SHIFT = np.uint64(64 - 16)
_SICK_AUTHOR_SHIFT = np.uint64(64 - 24)


def hash_texts(texts: Sequence[str], seeds: Digests) -> Digests:
    """Hash each of `texts`, starting from its entry in `seeds`. No text may contain a NUL."""
    result = seeds.copy()
    _hash_texts(np.frombuffer("\0".join([*texts, ""]).encode(), np.uint8), result)
    return result


def mix_hash(state: Digests, values: Ints) -> Digests:
    """Mix `values` into the digests in `state`."""
    state = (state ^ values.view(np.uint64)) * _MULTIPLIER
    return (state ^ (state >> _HALF_WIDTH)) * _MULTIPLIER


def encode_facts(authors: Digests, areas: Ints, local_hours: Ints, sick: Bools) -> Ints:
    """Pack each post into a fact. `areas` is 0 for a post with no area, which gets hour 0."""
    days = local_hours // 24
    hours = (local_hours - days * 24) * (areas != 0)
    marks = (mix_hash(authors, (days << AREA_BITS) ^ areas) >> _MARK_SHIFT).view(np.int64)
    buckets = np.maximum((mix_hash(authors, ~days) >> np.uint64(BUCKET_SHIFT)).view(np.int64), 1)
    located = (hours << HOUR_SHIFT) | (areas << AREA_SHIFT)
    return np.asarray((buckets << BUCKET_SHIFT) | located | (marks << 1) | sick)


def migrate_facts(facts: Ints, posts: Digests) -> Ints:
    """Complete the `facts` of a whole day that has some of format 1.

    One with no area has no mark, and takes it from `posts`. An author must have one bucket in an
    area, so every fact takes its bucket from its mark.
    """
    facts = np.where(facts >> 1 == 0, facts | ((posts >> _MARK_SHIFT).view(np.int64) << 1), facts)
    return (facts & ((1 << BUCKET_SHIFT) - 1)) | (facts >> 1 << BUCKET_SHIFT)


def hash_sick_authors(authors: Digests) -> Ints:
    """Return nonzero 24-bit hashes of `authors`, which are equal across areas and days."""
    return np.maximum((authors >> _SICK_AUTHOR_SHIFT).view(np.int64), 1)


def encode_sick_authors(authors: Digests, syndromes: Bytes) -> Ints:
    """Pack the `hash_sick_authors` of `authors` with `syndromes`."""
    return np.asarray((hash_sick_authors(authors) << SYNDROME_BITS) | syndromes)


def encode_sick_groups(authors: Digests, syndromes: Bytes) -> Ints:
    """As `encode_sick_authors`, with a hash from 1 to 64 that a 64th of all authors share."""
    groups = (authors >> np.uint64(64 - GROUP_BITS)).view(np.int64) + 1
    return np.asarray((groups << SYNDROME_BITS) | syndromes)


def get_syndromes(sick_authors: Ints) -> Ints:
    """Extract the syndrome of each of `sick_authors`."""
    return sick_authors & ((1 << SYNDROME_BITS) - 1)


def get_areas(facts: Ints) -> Ints:
    """Extract the area of each of `facts`."""
    return (facts >> AREA_SHIFT) & ((1 << AREA_BITS) - 1)


def get_hours(facts: Ints) -> Ints:
    """Extract the local hour of each of `facts`."""
    return (facts & ((1 << BUCKET_SHIFT) - 1)) >> HOUR_SHIFT


def get_buckets(facts: Ints) -> Ints:
    """Extract the author bucket of each of `facts`."""
    return (facts >> BUCKET_SHIFT) & (BUCKET_COUNT - 1)


@kernel
def _hash_texts(data: Bytes, states: Digests) -> None:
    offset = 0
    for index in range(len(states)):
        state = states[index]
        byte = 1
        while byte != 0:
            byte = data[offset]
            offset += 1
            state = (state ^ np.uint64(byte)) * _MULTIPLIER
            state ^= state >> _HALF_WIDTH
        states[index] = state
