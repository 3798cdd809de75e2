"""Digests are stored, so every way of computing them must agree, in every release."""

import random

from broadstreet_models.digests import DigestCache, compute_digest, compute_digests


def test_a_digest_is_an_eight_byte_blake2b():
    assert compute_digest("ana") == 2673169044472470076


def test_batches_and_the_cache_agree_with_single_digests():
    rng, cache = random.Random(0), DigestCache()
    users = ["", "é🤒", *map(str, range(20_000))]  # enough for some to share a slot
    for count in (0, 1, 2, 30_000, 30_000):
        batch = rng.choices(users[: max(2, count)], k=count)
        expected = list(map(compute_digest, batch))
        assert compute_digests(batch).tolist() == cache.compute_digests(batch).tolist() == expected
