"""Reading many hashes or sorted sets, of any size, in steps that block Redis only briefly."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from broadstreet.store.connection import Store

_KEYS_PER_ROUND_TRIP = 2000


class Entries(NamedTuple):
    """A name may repeat if its key was resized while it was read."""

    names: list[str]
    values: str  # concatenated


def scan_entries(
    store: Store,
    command: Literal["HSCAN", "ZSCAN"],
    keys: Sequence[str],
    pattern: str = "",
    name_prefix: str = "",
) -> list[Entries]:
    """Return, for each of `keys`, the entries whose values match the Lua `pattern`.

    `name_prefix` selects members of sorted sets only.
    """
    glob = re.sub(r"[\\*?\[]", r"\\\g<0>", name_prefix) + "*"
    results = [Entries([], "")] * len(keys)
    for start in range(0, len(keys), _KEYS_PER_ROUND_TRIP):
        cursors = dict.fromkeys(range(start, min(start + _KEYS_PER_ROUND_TRIP, len(keys))), "0")
        while cursors:
            pending = list(cursors)
            replies = store.run_per_key(
                "entries_scan",
                [keys[index] for index in pending],
                list(cursors.values()),
                args=(command, pattern, glob),
            )
            for index, reply in zip(pending, replies, strict=True):
                if reply is None:
                    continue
                cursors[index], names, values = reply.decode().split("\t")
                if names:
                    results[index] = _extend_entries(results[index], names.split("\n"), values)
                if cursors[index] == "0":
                    del cursors[index]
    return results


def _extend_entries(entries: Entries, names: list[str], values: str) -> Entries:
    if not entries.names:
        return Entries(names, values)
    entries.names.extend(names)
    return Entries(entries.names, entries.values + values)
