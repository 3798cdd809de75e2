"""Counting follows and friendships, among all users and among those who post."""

import numpy as np

from broadstreet.files.follow_graph import FollowGraph
from broadstreet.inspection.results import InspectionResult
from broadstreet_models.arrays import Bools, Ints, hash_values


class EdgeCounter:
    """Counts the edges of `graph` between the authors that are added."""

    def __init__(self, graph: FollowGraph) -> None:
        self._graph = graph
        users = hash_values(graph.users)
        self._order = np.argsort(users)
        self._users = users[self._order]
        self._authors, self._geo_active = np.zeros((2, len(users)), np.bool_)

    def add_authors(self, authors: Ints, geo_active: Ints) -> None:
        """Add the hashes of some `authors`, and of those among them who are `geo_active`."""
        if len(self._users):
            for users, mask in (authors, self._authors), (geo_active, self._geo_active):
                indexes = np.searchsorted(self._users, users) % len(self._users)
                mask[self._order[indexes[self._users[indexes] == users]]] = True

    def write_counts(self, result: InspectionResult) -> None:
        """Set the follow and friendship counts of `result`."""
        _, follower, followee = self._graph
        first, second = self._graph.get_mutual_edges()

        def count_edges(members: Bools) -> tuple[int, int]:
            follows = members[follower] & members[followee]
            return int(follows.sum()), int((members[first] & members[second]).sum())

        result.everyone.follows, result.everyone.friendships = len(follower), len(first)
        result.geo_active.follows, result.geo_active.friendships = count_edges(self._geo_active)
        _, result.friendships_between_authors = count_edges(self._authors)
