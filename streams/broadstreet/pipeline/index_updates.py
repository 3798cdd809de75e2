"""Applying follows to a worker's exposure index."""

from collections.abc import Collection, Sequence

from broadstreet.store.follow_graph import FollowGraph
from broadstreet_models.exposure.index import ExposureIndex

_MAX_RELOAD_DEGREE = 100  # up to this, a batched reload is cheaper than round trips for one user


def load_contacts(exposure: ExposureIndex, graph: FollowGraph, reporters: Sequence[str]) -> None:
    """Replace all contacts of `reporters` in `exposure` with those in `graph`."""
    if reporters:
        exposure.set_contacts(reporters, graph.read_contacts(reporters))


def apply_follows(
    exposure: ExposureIndex, graph: FollowGraph, linked_users: Collection[str]
) -> None:
    """Update contacts after follows have changed among `linked_users`.

    Both ends of a changed follow are in `linked_users`, so a reporter with more friends than that
    is checked against those users only.
    """
    candidates = list(set(linked_users))
    if not candidates or not (reporters := exposure.list_reporters(candidates)):
        return
    reloaded_users = []
    for user, degree in zip(reporters, graph.count_friends(reporters), strict=True):
        if degree <= max(len(candidates), _MAX_RELOAD_DEGREE):
            reloaded_users.append(user)
        else:
            exposure.update_contacts(user, candidates, graph.filter_contacts(user, candidates))
    load_contacts(exposure, graph, reloaded_users)
