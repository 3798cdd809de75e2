"""Each shard's committed states, and the outbox of changes that Kafka has yet to confirm.

A change is stored atomically with its outbox entry, and only then published. So a crash can repeat
an event, byte for byte, but cannot lose one or publish one that is later contradicted.
"""

from collections.abc import Sequence
from itertools import chain

import msgspec
import numpy as np

from broadstreet.store.checkpoint import SHARD_COUNT
from broadstreet.store.connection import RedisValue, ScriptCall, Store
from broadstreet.store.shards import compute_shard, format_shard_key, group_by_shard
from broadstreet_models.digests import compute_digests
from broadstreet_models.event_time.watermark import UNSET
from broadstreet_models.exposure.facts import STATE, States, is_default_state, join_states
from broadstreet_models.rules import HOUR_S

_decode_outbox = msgspec.msgpack.Decoder(tuple[list[str], bytes]).decode


class ShardStateStore:
    """Every method blocks, and is safe to repeat."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def read_committed_time(self, shard: int) -> int:
        """Return the stream time of the last commit to `shard`, or UNSET."""
        return int(self._store.client.hget(self._format_key("ledger", shard), "through") or UNSET)

    def read_states(self, shard: int) -> States:
        """Return the users of `shard` who are sick or have a count above 0, or had this hour."""
        stored: dict[bytes, bytes] = {}
        for name in ("cleared", "states"):
            stored.update(self._store.client.hscan_iter(self._format_key(name, shard), count=5000))
        return _unpack_states([user.decode() for user in stored], b"".join(stored.values()))

    def read_user_states(self, users: list[str]) -> States:
        """Return the stored state of each of `users`, or the all-zero state if there is none."""
        pipeline = self._store.create_pipeline()
        for user, name in ((user, name) for user in users for name in ("states", "cleared")):
            pipeline.hget(self._format_key(name, compute_shard(user)), user)
        replies = pipeline.execute()
        pairs = zip(replies[::2], replies[1::2], strict=True)
        packed = (current or cleared or bytes(STATE.itemsize) for current, cleared in pairs)
        return _unpack_states(users, b"".join(packed))

    def read_outboxes(self, shards: Sequence[int]) -> States:
        """Return the changes of `shards` that Kafka has not confirmed."""
        pipeline = self._store.create_pipeline()
        for shard in shards:
            pipeline.get(self._format_key("outbox", shard))
        outboxes = filter(None, pipeline.execute())
        return join_states([_unpack_states(*_decode_outbox(outbox)) for outbox in outboxes])

    def commit_changes(self, changes: States, latest: States, now: int) -> list[int]:
        """Store the `latest` states at stream time `now`, and put `changes` in the outboxes.

        The outboxes must be empty. Returns the shards that have changes.
        """
        latest_by_shard = dict(latest.split_by_shard(SHARD_COUNT))
        calls = [
            self._build_commit_call(shard, shard_changes, latest_by_shard[shard], now)
            for shard, shard_changes in changes.split_by_shard(SHARD_COUNT)
        ]
        self._store.run_scripts(*calls)
        return list(latest_by_shard)

    def clear_outboxes(self, shards: Sequence[int]) -> None:
        """Delete the outboxes of `shards`, once Kafka has confirmed their changes."""
        keys = [self._format_key("outbox", shard) for shard in shards]
        self._store.run_per_key("keys_unlink", keys)

    def erase_users(self, users: Sequence[str]) -> None:
        """Delete the states of `users`."""
        calls = []
        for shard, shard_users in group_by_shard(users).items():
            keys = [self._format_key(name, shard) for name in ("states", "cleared")]
            calls.append(ScriptCall("entries_drop", keys, ["HDEL", *shard_users]))
        self._store.run_scripts(*calls)

    def _build_commit_call(
        self, shard: int, changes: States, latest: States, now: int
    ) -> ScriptCall:
        hour, is_default = (now - 1) // HOUR_S, is_default_state(latest.state)
        # A state that has returned to the default is kept only to number this hour's events.
        is_recent = (latest.state["as_of"] - 1) // HOUR_S == hour
        current = _pack_hash_entries(latest.select(~is_default))
        cleared = _pack_hash_entries(latest.select(is_default & is_recent))
        ttl_s = self._store.settings.retention_s
        args: list[RedisValue] = [now, hour, ttl_s, encode_outbox(changes)]
        args += [len(current), len(cleared), *current, *cleared, *latest.select(is_default).user]
        keys = [self._format_key(name, shard) for name in ("ledger", "states", "cleared", "outbox")]
        return ScriptCall("shard_commit", keys, args)

    def _format_key(self, name: str, shard: int) -> str:
        return format_shard_key(self._store, name, shard)


def encode_outbox(changes: States) -> bytes:
    """Return the value of an outbox that holds `changes`."""
    return msgspec.msgpack.encode((changes.user, changes.state.tobytes()))


def _unpack_states(users: list[str], packed: bytes) -> States:
    digests = compute_digests(users)
    return States(users, digests, np.frombuffer(packed, STATE))


def _pack_hash_entries(states: States) -> list[RedisValue]:
    packed = states.state.view(f"V{STATE.itemsize}").tolist()
    return list(chain.from_iterable(zip(states.user, packed, strict=True)))
