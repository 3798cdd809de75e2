"""A whole follow list in memory, as indexes."""

from collections.abc import Callable, Set
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from broadstreet.files.follows import read_follows
from broadstreet.files.read_context import ReadContext
from broadstreet.schema.records import Notice
from broadstreet_models.arrays import Bools, Ints
from broadstreet_models.interner import Interner


class FollowGraph(NamedTuple):
    """The directed edges that remain after every row is applied, each once."""

    users: list[str]
    follower: Ints  # indexes into `users`, sorted by follower and then followee
    followee: Ints

    def get_mutual_edges(self) -> tuple[Ints, Ints]:
        """Return the two endpoints of each friendship, once."""
        _, follower, followee = self
        forward = (follower << 32 | followee)[follower < followee]
        backward = (followee << 32 | follower)[follower > followee]
        both = np.intersect1d(forward, backward, assume_unique=True)
        return both >> 32, both & 0xFFFFFFFF

    def filter_users(self, predicate: Callable[[str], bool]) -> FollowGraph:
        """Return the subgraph of the users for whom `predicate` holds."""
        is_kept = np.fromiter(map(predicate, self.users), np.bool_, len(self.users))
        kept, new_index = is_kept[self.follower] & is_kept[self.followee], np.cumsum(is_kept) - 1
        endpoints = new_index[self.follower[kept]], new_index[self.followee[kept]]
        return FollowGraph(list(compress(self.users, is_kept)), *endpoints)


def load_follows(path: Path, context: ReadContext, cohort: Set[str] | None = None) -> FollowGraph:
    """Load the file `path`, without the users that it forgets or who are not in `cohort`."""
    interner = Interner()
    pairs, actives = [np.empty(0, np.int64)], [np.empty(0, np.bool_)]
    notices: list[Notice] = []
    for batch in read_follows(path, context, notices):
        follower_index, followee_index = (
            interner.intern(batch.follower),
            interner.intern(batch.followee),
        )
        is_listed = np.column_stack((np.ones_like(batch.mutual), batch.mutual))
        pairs.append(
            np.column_stack(
                (follower_index << 32 | followee_index, followee_index << 32 | follower_index)
            )[is_listed]
        )
        actives.append(np.repeat(batch.active, 1 + batch.mutual))
    edges = _select_active_edges(np.concatenate(pairs), np.concatenate(actives))
    graph = FollowGraph(interner.texts.tolist(), edges >> 32, edges & 0xFFFFFFFF)
    if forgotten := {notice.user for notice in notices}:
        graph = graph.filter_users(lambda user: user not in forgotten)
    return graph if cohort is None else graph.filter_users(cohort.__contains__)


def _select_active_edges(pairs: Ints, active: Bools) -> Ints:
    """Return the distinct `pairs` whose last row is `active`, sorted."""
    if active.all():
        pairs.sort()
    else:
        order = np.argsort(pairs, kind="stable")
        pairs, active = pairs[order], active[order]
    last = np.ones(len(pairs), np.bool_)
    last[:-1] = pairs[:-1] != pairs[1:]
    edges: Ints = pairs[last & active]
    return edges
