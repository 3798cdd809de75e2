"""Updating many members of one sorted set, such as `at-risk`, `forecast-ranking` or `sick`."""

from collections.abc import Sequence

import msgspec

from broadstreet.store.connection import KEYS_PER_CALL, ScriptCall


def build_update_calls(
    key: str, members: list[str], scores: Sequence[float], ttl_s: int, removed: Sequence[str] = ()
) -> list[ScriptCall]:
    """Return the calls that give `members` their `scores`, and remove the members in `removed`."""
    # As text, since Lua would be slow to format numbers.
    texts, calls = msgspec.json.encode(scores)[1:-1].decode().split(","), []
    for start in range(0, max(len(members), len(removed)), KEYS_PER_CALL):
        rows = slice(start, start + KEYS_PER_CALL)
        if pairs := members[rows] * 2:
            pairs[::2], pairs[1::2] = texts[rows], members[rows]
        packed = msgspec.msgpack.encode((pairs, removed[rows]))
        calls.append(ScriptCall("sorted_set_update", [key], [ttl_s, packed]))
    return calls
