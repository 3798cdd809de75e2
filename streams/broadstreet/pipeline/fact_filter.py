"""Selecting the facts that one worker needs.

A user's counts depend on their own visits, on sick reports, and on the visits of users who have
reported. So a worker drops the visits of every other shard's users until they report.
"""

from collections.abc import Collection, Iterable
from itertools import compress

import numpy as np

from broadstreet.store.checkpoint import SHARD_COUNT
from broadstreet_models.arrays import Bools, Ints, is_member
from broadstreet_models.digests import compute_digests
from broadstreet_models.exposure.facts import Facts

_SLOT_COUNT = SHARD_COUNT << 17  # so a digest's slot determines its shard


class FactFilter:
    """Passes every report, and the visits of users in `shards` and of tracked reporters.

    It also passes the few visits whose user shares a slot with a reporter, which are harmless.
    """

    def __init__(self, shards: Collection[int]) -> None:
        self._is_owned_shard = np.isin(np.arange(SHARD_COUNT), list(shards))
        self._reporter_digests: set[int] = set()  # of other shards' users
        self._is_needed_slot = np.tile(self._is_owned_shard, _SLOT_COUNT // SHARD_COUNT)

    def find_needed(self, facts: Facts, user_digests: Ints) -> Bools:
        """Return which of `facts`, whose users have `user_digests`, the worker needs."""
        return np.asarray(self._is_needed_slot[user_digests % _SLOT_COUNT] | ~facts.is_visit)

    def track_reporters(self, users: Iterable[str]) -> list[str]:
        """Pass the visits of `users` from now on. Return those whose visits were being dropped."""
        if self._is_owned_shard.all():
            return []
        users = list(set(users))
        digests = compute_digests(users)
        is_new = ~self._is_owned_shard[digests % SHARD_COUNT]
        is_new &= ~is_member(digests, self._reporter_digests)
        self._reporter_digests.update(digests[is_new].tolist())
        self._is_needed_slot[digests % _SLOT_COUNT] = True
        return list(compress(users, is_new.tolist()))
