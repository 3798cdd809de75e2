"""The journal, which tells every worker what any of them has stored.

An entry is kept only until all live workers have read it. A worker that starts, or that finds an
entry missing, loads the windows instead.
"""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from broadstreet.store.checkpoint import Checkpoint, get_control_key
from broadstreet.store.connection import ScriptCall, Store
from broadstreet.store.errors import StaleStateError
from broadstreet_models.arrays import Records
from broadstreet_models.event_time.quarantine import MAX_RECENT_AUTHORS, Activity
from broadstreet_models.event_time.watermark import UNSET
from broadstreet_models.exposure.facts import Facts
from broadstreet_models.exposure.tombstones import FORGET, WITHDRAWAL
from broadstreet_models.rules import DAY_S


class JournalEntry(msgspec.Struct, array_like=True, gc=False):
    """What one batch changed."""

    facts: bytes = b""  # see `pack_facts`
    withdrawal_users: list[str] = []
    withdrawals: bytes = b""  # a WITHDRAWAL for each of them
    linked_users: list[str] = []  # users whose follows changed
    arrived_s: float = 0  # the wall time when Kafka appended the batch's first record
    user_digests: bytes = b""  # an int64 for each fact, so that readers can filter by shard


class StreamUpdate(NamedTuple):
    """How a batch changes the stream's event time and its quarantine."""

    newest: int = UNSET  # the time of the newest accepted post
    newest_is_live: bool = False
    frontier: int = UNSET
    recent_authors: Activity = Activity.join()
    quarantine: Mapping[str, bytes | None] = {}  # fields to set, or with None to delete


class JournalUpdate(NamedTuple):
    """The result of `Journal.read`."""

    checkpoint: Checkpoint
    entries: list[JournalEntry]  # the unread ones, up to `checkpoint.sequence_number`


_APPEND_KEYS = ("progress", "journal", "counts", "erasing", "forgotten", "quarantine", "authors")
_NO_UPDATE = StreamUpdate()
_decode_entry = msgspec.msgpack.Decoder(JournalEntry).decode
_decode_facts = msgspec.msgpack.Decoder(tuple[list[str], memoryview]).decode


def pack_facts(facts: Facts) -> bytes:
    """Encode `facts` as MessagePack: the users, then the other columns as one array."""
    return msgspec.msgpack.encode((facts.user, np.array(facts[1:], "<i8").data))


def unpack_facts(packed: bytes) -> Facts:
    """Decode the result of `pack_facts`."""
    users, columns = _decode_facts(packed)
    return Facts(users, *np.frombuffer(columns, "<i8").reshape(3, len(users)))


class Journal:
    """The journal, and the withdrawals and erasures that its entries leave behind."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._progress_key = get_control_key(store, "progress")
        self._journal_key = get_control_key(store, "journal")
        self._forgotten_key = get_control_key(store, "forgotten")
        self._erasing_key = get_control_key(store, "erasing")

    def append(
        self,
        entry: JournalEntry,
        *,
        before: Checkpoint | None = None,
        fields: Mapping[str, bytes] = {},
        stream: StreamUpdate = _NO_UPDATE,
        counts: Mapping[str, int] = {},
    ) -> int:
        """Atomically add `entry`, store its withdrawals, and apply the other arguments.

        `fields` are set in the checkpoint, and `counts` are added to the counters. Returns the
        entry's sequence number. Raises `StaleStateError` if one of `fields` differs from `before`.
        """
        withdrawals = np.frombuffer(entry.withdrawals, WITHDRAWAL)
        is_forget = withdrawals["kind"] == FORGET
        expected_fields = before.fields if before else {}
        change = {
            "fields": list(fields),
            "newest": str(stream.newest),
            "live": "1" if stream.newest_is_live else "0",
            "frontier": str(stream.frontier),
            "authors": list(map(str, np.column_stack(stream.recent_authors).ravel().tolist())),
            "last_dropped_author": str(-1 - MAX_RECENT_AUTHORS),
            "quarantine": list(stream.quarantine),
            "counts": {name: str(count) for name, count in counts.items()},
            "erasing": [entry.withdrawal_users[row] for row in np.flatnonzero(is_forget).tolist()],
            "ttl_s": str(self._store.settings.retention_s),
        }
        args = [msgspec.msgpack.encode(change), msgspec.msgpack.encode(entry)]
        args += [withdrawals["user"][is_forget].tobytes(), withdrawals[~is_forget].tobytes()]
        for name, value in fields.items():
            args += [expected_fields.get(name.encode(), b""), value]
        args += [value or b"" for value in stream.quarantine.values()]
        keys = [get_control_key(self._store, name) for name in _APPEND_KEYS]
        call = ScriptCall("journal_append", [*keys, self._get_withdrawals_key(0)], args)
        [sequence_number] = self._store.run_scripts(call)
        if sequence_number is None:
            raise StaleStateError(f"a checkpoint field of {list(fields)} was changed or lost")
        return int(sequence_number)

    def read(self, after: int, wait_s: float = 0) -> JournalUpdate:
        """Return the entries after sequence number `after`, waiting up to `wait_s` for one."""
        if wait_s:
            self._store.client.xread({self._journal_key: f"{after}-0"}, 1, round(wait_s * 1000))
        call = ScriptCall("journal_read", [self._progress_key, self._journal_key], [after + 1])
        [(fields, entries)] = self._store.run_scripts(call)
        checkpoint = Checkpoint(dict(zip(fields[::2], fields[1::2], strict=True)))
        if (expected_count := checkpoint.sequence_number - after) != len(entries):
            raise StaleStateError(
                f"journal gap: expected {expected_count} entries after sequence number {after}, "
                f"got {len(entries)}"
            )
        return JournalUpdate(checkpoint, [_decode_entry(entry) for _, (_, entry) in entries])

    def has_unread_entry(self, sequence_number: int) -> bool:
        """Return whether a live worker has yet to read an entry up to `sequence_number`."""
        last_id = f"{sequence_number}-0"
        return bool(self._store.client.xrange(self._journal_key, "-", last_id, count=1))

    def read_forgotten_digests(self, from_byte: int = 0) -> list[int]:
        """Return the forgotten users' digests, which never expire, from offset `from_byte`."""
        digests = self._store.client.getrange(self._forgotten_key, from_byte, -1)
        return list(np.frombuffer(digests, "<i8").tolist())

    def read_withdrawals(self) -> Records:
        """Return every WITHDRAWAL that has not expired."""
        days = range(-1, self._store.settings.retention_s // DAY_S + 2)
        stored = self._store.client.mget([self._get_withdrawals_key(day) for day in days])
        forgotten = np.array(
            [(FORGET, user, 0) for user in self.read_forgotten_digests()], WITHDRAWAL
        )
        return np.frombuffer(b"".join([*filter(None, stored), forgotten.tobytes()]), WITHDRAWAL)

    def read_pending_erasures(self) -> list[str]:
        """Return the forgotten users whose keys may still exist."""
        return [user.decode() for user in self._store.client.smembers(self._erasing_key)]

    def complete_erasures(self, users: Sequence[str]) -> None:
        """Remove `users` from the pending erasures."""
        self._store.run_scripts(ScriptCall("entries_drop", [self._erasing_key], ["SREM", *users]))

    def _get_withdrawals_key(self, days_ago: int) -> str:
        return get_control_key(self._store, f"withdrawn:{int(time.time()) // DAY_S - days_ago}")
