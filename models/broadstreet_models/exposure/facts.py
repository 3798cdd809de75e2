"""The inputs and outputs of the exposure index."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from broadstreet_models.arrays import (
    Bools,
    Ints,
    Records,
    is_member,
    iter_groups,
    join_lists,
    mark_run_starts,
    take_items,
)
from broadstreet_models.risk import NONE
from broadstreet_models.rules import DAY_S

REPORT = np.iinfo(np.int64).max
"""The `cell` of a fact that is a sick report, not a visit."""
RECOVERY = REPORT - 1
"""The `cell` of a fact that ends the sickness from its author's earlier reports."""
MAX_ONSET_S = 14 * DAY_S
"""A fact whose `cell` is `RECOVERY - n` dates the onset of its post's report `n` seconds back."""

NO_ALERT, RAISED, CLEARED = range(3)

STATE = np.dtype(
    [
        ("as_of", "<i8"),
        ("encounters", "<i4", 3),
        ("sick_friends", "<i4"),
        ("sick_friends_unmet", "<i4"),
        # These two distinguish events that are otherwise equal. They are reset each hour.
        ("revision", "<i4"),
        ("episode", "<i4"),
        ("level", "i1"),
        ("peak", "i1"),  # the highest level of the open episode, or NONE
        ("alert", "i1"),  # the alert that this state triggered
        ("reranked", "?"),  # whether the probability or level may differ from the last state's
    ]
)
"""One user's risk since it last changed. All zeros is the default state."""


class Facts(NamedTuple):
    """Visits, reports, onsets and recoveries, as columns. Order and duplicates have no effect."""

    user: list[str]
    cell: Ints
    time: Ints
    post: Ints  # a post number: see `tombstones`

    @property
    def is_visit(self) -> Bools:
        """False for a report, an onset and a recovery."""
        return self.cell < RECOVERY - MAX_ONSET_S

    def take(self, rows: Ints) -> Facts:
        """Return the facts at the indexes in `rows`."""
        return Facts(take_items(self.user, rows), self.cell[rows], self.time[rows], self.post[rows])

    def select(self, keep: Bools) -> Facts:
        """Return the rows where `keep` is true."""
        return self if keep.all() else self.take(np.flatnonzero(keep))


class States(NamedTuple):
    """Users' states, of dtype STATE. A user's later row is the newer one."""

    user: list[str]
    digest: Ints
    state: Records

    def take(self, rows: Ints) -> States:
        """Return the states at the indexes in `rows`."""
        return States(take_items(self.user, rows), self.digest[rows], self.state.take(rows))

    def select(self, keep: Bools) -> States:
        """Return the rows where `keep` is true."""
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def exclude_users(self, digests: set[int]) -> States:
        """Return the rows whose user is not in `digests`."""
        return self.select(~is_member(self.digest, digests))

    def split_by_shard(self, shard_count: int) -> Iterator[tuple[int, States]]:
        """Yield each of `shard_count` shards that has rows, with its rows in order."""
        return ((shard, self.take(rows)) for shard, rows in iter_groups(self.digest % shard_count))

    def iter_chunks(self, size: int) -> Iterator[States]:
        """Yield consecutive chunks of at most `size` rows."""
        for start in range(0, len(self.user), size):
            rows = slice(start, start + size)
            yield States(self.user[rows], self.digest[rows], self.state[rows])

    def select_latest(self) -> tuple[States, Ints]:
        """Return each user's last state, with `reranked` set if any of theirs has, and its row."""
        last = len(self.user) - 1
        # States with one `as_of` come from one step, in which no user changes twice.
        if last < 1 or self.state["as_of"].min() == self.state["as_of"].max():
            return self, np.arange(last + 1)
        order = np.argsort(self.digest)
        starts = np.flatnonzero(mark_run_starts(self.digest[order]))
        rows = np.maximum.reduceat(order, starts)
        latest = self.take(rows)
        latest.state["reranked"] = np.logical_or.reduceat(self.state["reranked"][order], starts)
        return latest, rows


def is_default_state(states: Records) -> Bools:
    """Return which `states` are well with every count at 0. The widest slack bounds the others."""
    return np.asarray((states["level"] == NONE) & (states["encounters"][:, 2] == 0))


def join_facts(parts: Sequence[Facts]) -> Facts:
    """Concatenate `parts`."""
    if len(parts) == 1:
        return parts[0]
    empty = np.empty(0, np.int64)
    return Facts(
        join_lists(part.user for part in parts),
        np.concatenate([empty, *(part.cell for part in parts)]),
        np.concatenate([empty, *(part.time for part in parts)]),
        np.concatenate([empty, *(part.post for part in parts)]),
    )


def join_states(parts: Sequence[States]) -> States:
    """Concatenate `parts`."""
    return States(
        join_lists(part.user for part in parts),
        np.concatenate([np.empty(0, np.int64), *(part.digest for part in parts)]),
        np.concatenate([np.empty(0, STATE), *(part.state for part in parts)]),
    )
