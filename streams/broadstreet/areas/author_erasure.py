"""Erasure of forgotten users' sick-author hashes.

Each hash is replaced with a random one, so that the user still counts as one person and no count
changes, but nothing stored can be matched to their id across areas or days.
"""

from collections.abc import Sequence

import numpy as np

from broadstreet.privacy.post_digests import PostDigester
from broadstreet.store.area_counts import AreaStore
from broadstreet.store.clusters import ClusterStore
from broadstreet.store.connection import ScriptCall, Store
from broadstreet_models.areas.row_encoding import hash_sick_authors
from broadstreet_models.arrays import Ints, search_sorted


def build_author_erasure_calls(store: Store, users: Sequence[str]) -> list[ScriptCall]:
    """Read the stored hashes, and return the calls that replace those of the real ids `users`."""
    if store.settings.aggregate_only:
        return []
    old_hashes = np.unique(hash_sick_authors(PostDigester(store.settings).digest_authors(users)))
    new_hashes = hash_sick_authors(
        np.random.default_rng().bit_generator.random_raw(len(old_hashes))
    )

    def replace_hashes(hashes: Ints) -> Ints:
        indices, found = search_sorted(old_hashes, hashes)
        return np.where(found, new_hashes.take(indices, mode="clip"), hashes)

    area_store = AreaStore(store)
    calls = [
        *area_store.build_replace_author_calls(replace_hashes),
        *ClusterStore(store).build_replace_author_calls(replace_hashes),
    ]
    # The empty entry makes the roll-up count the open days again.
    return (
        [*calls, area_store.build_withdraw_call(np.empty(0, np.uint64), "erased")] if calls else []
    )
