"""Generations of friend labels, as workers read and erase them. The job writes them.

`labels:<generation>:<user>` maps each friend to four characters:

1. `1` if the friend is local to the user, else `0`;
2. the same, by LPMA alone;
3. the initial of the label's source;
4. `1` if the user is local to the friend, so that a sick user's key alone gives their contacts.

A label whose source is `lpma` leaves a friend out only if its job ran with `--method lpma`.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from broadstreet.store.connection import ScriptCall, Store
from broadstreet.store.scan import Entries, scan_entries
from broadstreet_models.digests import compute_digest
from broadstreet_models.friends.label_config import SOURCES

CODE_LENGTH = 4
_KEYS_PER_DELETE = 20_000
_POLL_S = 0.02


class Generation(NamedTuple):
    """One job's labels. Summaries from version 0.1.0 name no method, so `lpma_only` is false."""

    number: int
    lpma_only: bool  # whether the job ran with `--method lpma`

    @property
    def exclusion_pattern(self) -> str:
        """Matches a code whose friend leaves the key's user out, in Lua and in `re`."""
        return "0$" if self.lpma_only else "[^l]0$"


class _ErasureState(NamedTuple):
    awaits_job: bool  # a job is writing, and has not yet removed the user
    current: int
    obsolete: set[int]  # half written or half deleted, so a label's two sides may not agree


class FriendLabels:
    """Every method blocks, and is safe to retry."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def make_key(self, generation: int, user: str) -> str:
        """Return the key of the labels of `user` in `generation`."""
        return self._store.format_key("labels", generation, user)

    def make_control_keys(self, *names: str) -> list[str]:
        """Return the keys for `names`, which share a hash slot so that one script can use all."""
        return [self._store.format_key("{labels}", name) for name in names]

    def read_generation(self) -> int:
        """Return the current generation's number, or 0 if none is published or it has expired."""
        return int(self._store.client.get(*self.make_control_keys("generation")) or 0)

    def read(self, generation: int, users: Sequence[str], pattern: str = "") -> list[Entries]:
        """Return the friends and codes of each of `users`, where the code matches Lua `pattern`."""
        keys = [self.make_key(generation, user) for user in users]
        return scan_entries(self._store, "HSCAN", keys, pattern)

    def read_current_generation(self) -> Generation:
        """Return the current generation. Its number is 0 if there is none."""
        number, summary = self._store.client.mget(self.make_control_keys("generation", "summary"))
        method = msgspec.json.decode(summary).get("method") if summary else None
        return Generation(int(number or 0), lpma_only=method == "lpma")

    def _read_consistently[T](self, read: Callable[[Generation], T]) -> T:
        """Call `read` on the current generation, and again if a job replaces it meanwhile."""
        generation = self.read_current_generation()
        while True:
            result = read(generation)
            generation, previous = self.read_current_generation(), generation
            if generation == previous:
                return result

    def read_excluding_friends(self, users: Sequence[str]) -> list[list[str]]:
        """Return, for each of `users`, the friends whose `sick_friends` leaves that user out."""

        def read(generation: Generation) -> list[list[str]]:
            if not generation.number:
                return [[] for _ in users]
            found = self.read(generation.number, users, generation.exclusion_pattern)
            return [entries.names for entries in found]

        return self._read_consistently(read)

    def find_excluding_friends(self, user: str, friends: Sequence[str]) -> set[str]:
        """Return those of `friends` whose `sick_friends` leaves `user` out."""

        def read(generation: Generation) -> set[str]:
            codes = self._store.client.hmget(self.make_key(generation.number, user), friends)
            return {
                friend
                for friend, code in zip(friends, codes, strict=True)
                if code and re.search(generation.exclusion_pattern, code.decode())
            }

        return self._read_consistently(read) if friends else set()

    def count_labels(self, user: str, friends: Sequence[str]) -> dict[str, Any]:
        """Return the counts of `friends` by the label that `user` has for them, and by source."""
        [(names, values)] = self._read_consistently(
            lambda generation: self.read(generation.number, [user])
        )
        labels = zip(values[::CODE_LENGTH], values[2::CODE_LENGTH], strict=True)
        label_by_friend = dict(zip(names, labels, strict=True))
        labeled = [label_by_friend[friend] for friend in friends if friend in label_by_friend]
        local = sum(local == "1" for local, _ in labeled)
        initials = Counter(initial for _, initial in labeled)
        return {
            "friends": len(friends),
            "local": local,
            "distant": len(labeled) - local,
            "unlabelled": len(friends) - len(labeled),
            "sources": {source: initials[source[0]] for source in SOURCES},
        }

    def erase(self, user: str, linked: Sequence[str]) -> bool:
        """Remove `user`, whose links to `linked` are gone, from the current generation.

        Tells a running job and does not wait for it. Returns False if another generation may
        still name the user: then call `finish_erasure`.
        """
        state = self._check_erasure(user, notify_job=True)
        if state.current:
            self.remove_user(state.current, user, linked)
        return not (state.awaits_job or state.obsolete)

    def finish_erasure(self, user: str) -> None:
        """Wait until a writing job has removed `user` or lost its lock, then drop old labels."""
        state = self._check_erasure(user, notify_job=True)
        while state.awaits_job:
            time.sleep(_POLL_S)
            state = self._check_erasure(user, notify_job=False)
        for generation in state.obsolete:
            self.delete_generation(generation)

    def _check_erasure(self, user: str, *, notify_job: bool) -> _ErasureState:
        keys = self.make_control_keys("lock", "erased", "counter", "generation", "generations")
        call = ScriptCall("labels_erase", keys, [compute_digest(user), int(notify_job)])
        [(awaits_job, running, current, stored)] = self._store.run_scripts(call)
        obsolete = set(map(int, stored)) - {int(running), int(current)}
        return _ErasureState(bool(awaits_job), int(current), obsolete)

    def remove_user(self, generation: int, user: str, friends: Iterable[str]) -> None:
        """Remove `user` from `generation`: their key, and their field in each friend's key.

        The keys of `friends` are included even if `user` has no label for them.
        """
        [labeled] = self.read(generation, [user])
        keys = [self.make_key(generation, friend) for friend in {*labeled.names, *friends}]
        self._store.run_per_key("entries_drop", keys, args=("HDEL", user))
        self._store.run_per_key("keys_unlink", [self.make_key(generation, user)])

    def delete_generation(self, generation: int) -> None:
        """Delete every key of `generation`, which must not be the current one."""
        users = self._store.scan_key_suffixes("labels", generation)
        while keys := [self.make_key(generation, user) for user in islice(users, _KEYS_PER_DELETE)]:
            self._store.run_per_key("keys_unlink", keys)
        self._store.run_scripts(
            ScriptCall("entries_drop", self.make_control_keys("generations"), ["SREM", generation])
        )


def read_labels_status(store: Store) -> dict[str, Any]:
    """Return `generation`, `age_s`, `running` and, if there are labels, the last job's summary."""
    pipeline = store.create_pipeline()
    for key in FriendLabels(store).make_control_keys("summary", "lock"):
        pipeline.get(key)
    summary, lock = pipeline.execute()
    status: dict[str, Any] = {"generation": 0, "age_s": None, "running": lock is not None}
    if summary:
        status |= msgspec.json.decode(summary)
        status["age_s"] = max(0, int(time.time()) - status.pop("published"))
    return status
