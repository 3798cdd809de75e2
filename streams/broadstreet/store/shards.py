"""Mapping users to shards, and shards to keys."""

from collections import defaultdict
from collections.abc import Iterable

from broadstreet.store.checkpoint import SHARD_COUNT
from broadstreet.store.connection import Store
from broadstreet_models.digests import compute_digest


def compute_shard(user: str) -> int:
    """Return the shard of the user with the stored id `user`."""
    return compute_digest(user) % SHARD_COUNT


def group_by_shard(users: Iterable[str]) -> dict[int, list[str]]:
    """Return the distinct `users` of each shard that has any."""
    groups = defaultdict(list)
    for user in dict.fromkeys(users):
        groups[compute_shard(user)].append(user)
    return groups


def format_shard_key(store: Store, name: str, shard: int, *parts: object) -> str:
    """Return `<name>:{<shard>}:<parts>`. A shard's keys share a hash slot."""
    return store.format_key(name, f"{{{shard}}}", *parts)
