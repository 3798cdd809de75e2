"""A deployment's connection to Redis: key prefixing, and batched, fenced Lua calls."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from itertools import chain
from typing import Any, NamedTuple, Self

import msgspec
import redis
from redis.crc import key_slot
from redis.exceptions import NoScriptError, ResponseError

from broadstreet.settings import Settings
from broadstreet.store.client_factory import RedisValue as RedisValue
from broadstreet.store.client_factory import create_client
from broadstreet.store.errors import FencedError

KEYS_PER_CALL = 2000  # keeps each script to a few milliseconds


class ScriptCall(NamedTuple):
    """One run of `lua/<script>.lua`.

    `keys` share a hash slot, unless `columns` is given: then they share a cluster node, each
    column has a value for each key, and ARGV holds the columns followed by `args`.
    """

    script: str
    keys: Sequence[str]
    args: Sequence[RedisValue] = ()
    columns: Sequence[Sequence[RedisValue]] | None = None

    def select_keys(self, indices: Sequence[int]) -> Self:
        """Return the same per-key call for the keys at `indices`."""
        columns = [_select(column, indices) for column in self.columns or ()]
        return self._replace(keys=_select(self.keys, indices), columns=columns)


class Store:
    """A blocking client; asynchronous code calls it from a thread. Replies are bytes.

    Nothing is retried here. The caller that catches `REDIS_ERRORS` decides what to repeat.
    """

    def __init__(self, settings: Settings, **options: Any) -> None:
        self.settings = settings
        self.get_deadline_ms: Callable[[], int] = lambda: 0
        """Redis rejects this store's scripts after this time on its own clock. 0 is no limit."""
        self.client: Any = create_client(settings, options)
        self.is_cluster = isinstance(self.client, redis.RedisCluster)

    def format_key(self, *parts: object) -> str:
        """Join the prefix and `parts`. Put a user's id last, so that it cannot form another key."""
        return ":".join(map(str, (self.settings.prefix, *parts)))

    def scan_key_suffixes(self, *parts: object) -> Iterator[str]:
        """Yield what follows `parts` in each key that starts with them. Keys may repeat."""
        key_prefix = self.format_key(*parts, "")
        for key in self.client.scan_iter(match=key_prefix + "*", count=5000):
            yield key.decode()[len(key_prefix) :]

    def create_pipeline(self) -> Any:
        """Return a pipeline for plain commands, which are neither atomic nor fenced."""
        return self.client.pipeline(transaction=False)

    def run_scripts(self, *calls: ScriptCall) -> list[Any]:
        """Run `calls` in one round trip. Each is atomic, and must be safe to run twice."""
        try:
            return self._execute(calls)
        except ResponseError:
            if not (self.is_cluster and any(call.columns is not None for call in calls)):
                raise
        # A slot may have moved. Redis redirects only the keys that a call declares.
        return [self._execute_by_key(call) for call in calls]

    def run_per_key(
        self,
        script: str,
        keys: Sequence[str],
        *columns: Sequence[RedisValue],
        args: Sequence[RedisValue] = (),
    ) -> list[Any]:
        """Run `script` over any number of unrelated `keys`, in few calls for each node.

        With n keys in a call, ARGV holds n values of each of `columns` and then `args`. If the
        script returns a reply for each key, they are returned in the order of `keys`.
        """
        call, groups = ScriptCall(script, keys, args, columns), self._group_by_node(keys)
        return _merge_replies(groups, self.run_scripts(*map(call.select_keys, groups)))

    def build_per_key_calls(
        self,
        script: str,
        keys: Sequence[str],
        *columns: Sequence[RedisValue],
        args: Sequence[RedisValue] = (),
    ) -> list[ScriptCall]:
        """Return the calls that `run_per_key` would run, to be sent with others."""
        call = ScriptCall(script, keys, args, columns)
        return list(map(call.select_keys, self._group_by_node(keys)))

    def close(self) -> None:
        self.client.close()

    def _execute(self, calls: Sequence[ScriptCall]) -> list[Any]:
        """Send `calls`, loading their scripts if the server lacks one."""
        try:
            try:
                return self._send(calls)
            except NoScriptError:
                for script in {call.script for call in calls}:
                    self.client.script_load(_read_script(script))
                return self._send(calls)
        except ResponseError as error:
            if "FENCED" in str(error):
                raise FencedError("this process's lease has expired") from None
            raise

    def _execute_by_key(self, call: ScriptCall) -> Any:
        """Run `call` once for each key: a migrating slot refuses several if one is missing."""
        if call.columns is None:
            return self._execute([call])[0]
        groups = [[index] for index in range(len(call.keys))]
        calls = [
            ScriptCall(script, keys, [*chain.from_iterable(columns or ()), *args])
            for script, keys, args, columns in map(call.select_keys, groups)
        ]
        return _merge_replies(groups, self._execute(calls))

    def _send(self, calls: Sequence[ScriptCall]) -> list[Any]:
        commands = list(map(self._build_command, calls))
        if len(commands) <= 1:
            return [self.client.execute_command(*command) for command in commands]
        pipeline = self.create_pipeline()
        for command in commands:
            pipeline.execute_command(*command)
        replies: list[Any] = pipeline.execute(raise_on_error=False)
        for reply in replies:
            # Raised here because the client's own message would quote the command's arguments.
            if isinstance(reply, Exception):
                raise reply
        return replies

    def _build_command(self, call: ScriptCall) -> list[RedisValue]:
        """Return the EVALSHA command for `call`, with the last arguments that prelude.lua reads."""
        script, keys, args, columns = call
        packed = b""
        if columns is not None:
            values = [*chain.from_iterable(columns)]
            # Redis's MessagePack decoder has no binary type, and would read numbers as floats.
            is_text = all(type(column[0]) is str for column in columns)
            packed = msgspec.msgpack.encode((keys, values if is_text else ()))
            keys, args = keys[:1], args if is_text else [*values, *args]
        sha = _compute_script_sha(script)
        return ["EVALSHA", sha, len(keys), *keys, *args, packed, self.get_deadline_ms()]

    def _group_by_node(self, keys: Sequence[str]) -> list[Sequence[int]]:
        """Return the indices of `keys` in groups of up to KEYS_PER_CALL that share a node."""
        groups: Sequence[Sequence[int]] = [range(len(keys))]
        if self.is_cluster:
            get_nodes = self.client.nodes_manager.slots_cache.get
            slots = (key_slot(key.encode()) for key in keys)
            groups = _group_indices(nodes and nodes[0].name for nodes in map(get_nodes, slots))
        return [
            group[start : start + KEYS_PER_CALL]
            for group in groups
            for start in range(0, len(group), KEYS_PER_CALL)
        ]


def _group_indices(labels: Iterable[object]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, label in enumerate(labels):
        groups[label].append(index)
    return list(groups.values())


def _merge_replies(groups: Sequence[Sequence[int]], replies: Sequence[Any]) -> list[Any]:
    """Put each group's per-key `replies` back in key order, with None where a script gave none."""
    merged: list[Any] = [None] * sum(map(len, groups))
    for group, group_replies in zip(groups, replies, strict=True):
        for index, reply in zip(group, group_replies or (), strict=False):
            merged[index] = reply
    return merged


def _select(values: Sequence[Any], indices: Sequence[int]) -> Sequence[Any]:
    if isinstance(indices, range):
        return values[indices.start : indices.stop]
    return list(map(values.__getitem__, indices))


@cache
def _read_script(script: str) -> str:
    directory = files(__package__) / "lua"
    return "".join((directory / f"{name}.lua").read_text("utf-8") for name in ("prelude", script))


@cache
def _compute_script_sha(script: str) -> str:
    return hashlib.sha1(_read_script(script).encode(), usedforsecurity=False).hexdigest()
