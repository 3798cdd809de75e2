"""Restoring the digests of forgotten users after Redis has lost them."""

from collections.abc import Iterator, Set

import numpy as np

from broadstreet.store.checkpoint import SHARD_COUNT, get_control_key
from broadstreet.store.connection import RedisValue, ScriptCall, Store
from broadstreet.store.forecast_state import erase_forecasts
from broadstreet.store.forecast_view import ForecastView
from broadstreet.store.home_areas import HomeAreaStore
from broadstreet.store.journal import Journal
from broadstreet.store.risk_view import find_published_users
from broadstreet.store.shard_state import ShardStateStore
from broadstreet.store.windows import WindowStore
from broadstreet_models.digests import compute_digest


def restore_erasures(store: Store, digests: Set[int]) -> set[int]:
    """Add `digests` to the forgotten users in Redis, and return all that Redis then holds.

    An old backup may still hold those users. Each id that is found becomes a pending erasure, and
    a scorer removes their sick reports by digest when it loads them.
    """
    keys = [get_control_key(store, name) for name in ("forgotten", "erasing", "progress")]
    while missing := digests - set(stored := Journal(store).read_forgotten_digests()):
        packed = np.array(sorted(missing), "<i8")
        HomeAreaStore(store).erase_digests(packed)
        erase_forecasts(store, [], packed)
        users = _find_stored_users(store)
        pending = {user for user in users if compute_digest(user) in missing}
        args: list[RedisValue] = [len(stored) * packed.itemsize, packed.tobytes(), *pending]
        store.run_scripts(ScriptCall("erasures_restore", keys, args))
    return set(stored)


def _find_stored_users(store: Store) -> Iterator[str]:
    """Yield each user who has a follow, risk key, forecast, state or visit. Users may repeat."""
    yield from store.scan_key_suffixes("links")
    yield from find_published_users(store)
    for users in ForecastView(store).scan_users():
        yield from users
    for shard in range(SHARD_COUNT):
        yield from ShardStateStore(store).read_states(shard).user
    for visits in WindowStore(store).scan_shard_visits(range(SHARD_COUNT)):
        yield from set(visits.user)
