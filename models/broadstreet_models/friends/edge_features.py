"""The probability that each edge is local, from the graph's topology alone."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from broadstreet_models.arrays import Bools, Floats, Ints
from broadstreet_models.friends import logistic
from broadstreet_models.friends.ego_networks import extract_ego_network
from broadstreet_models.friends.graph import Float32s, FriendGraph, Int32s
from broadstreet_models.jit import kernel

_PRIOR = np.array([1.5, -0.25, -0.5, 0.4, 1.3, 0.5, 0.3])
_PENALTY = 1.0
_PROBABILITY_EXPONENT = 2.7  # an edge's weight is its probability of being local to this power
_REDUNDANCY_EXPONENT = 0.3
_MAX_EXAMPLES = 50_000


class EdgeModel(NamedTuple):
    """A score and a weight for each edge."""

    log_odds: Float32s  # of being local
    weights: Float32s  # for label propagation, with a mean of 1

    @classmethod
    def fit(cls, graph: FriendGraph, known: Bools, local: Bools) -> Self:
        """Fit on the edges where `known` is true, with the targets `local`, and score all edges."""
        edge_features = _EdgeFeatures(graph)
        examples = np.flatnonzero(known & (graph.owners < graph.friends))
        examples = examples[:: 1 + len(examples) // _MAX_EXAMPLES]
        coefficients = logistic.fit(
            edge_features.compute_features(examples), local[examples], _PRIOR, _PENALTY
        )
        log_odds, weights = np.empty((2, len(known)), np.float32)

        def score_edges(start: int, stop: int) -> None:
            edges = slice(graph.offsets[start], graph.offsets[stop])
            log_odds[edges] = scores = edge_features.compute_features(edges) @ coefficients
            # A friend with a high degree or many common friends adds little information.
            friend_degrees = edge_features.degrees[graph.friends[edges]]
            redundancy = friend_degrees * (1 + edge_features.common[edges])
            probabilities = logistic.compute_sigmoid(scores)
            weights[edges] = (
                probabilities**_PROBABILITY_EXPONENT * redundancy**-_REDUNDANCY_EXPONENT
            )

        graph.run_in_parallel(score_edges)
        return cls(log_odds, weights / weights.mean() if len(weights) else weights)


class _EdgeFeatures:
    """Topological features of the edges of `graph`."""

    def __init__(self, graph: FriendGraph) -> None:
        self._graph = graph
        self.degrees = graph.degrees.astype(np.float32)
        self.common, self._resource_allocation = np.zeros((2, len(graph.friends)), np.float32)
        adjacency = graph.offsets, graph.friends
        graph.run_in_parallel(
            partial(_count_common_friends, *adjacency, self.common, self._resource_allocation)
        )

    def compute_features(self, edges: Ints | slice) -> Floats:
        """Return a row of features for each of `edges`."""
        degrees, common = self.degrees, self.common[edges]
        end_degrees = degrees[self._graph.owners[edges]], degrees[self._graph.friends[edges]]
        min_degree, max_degree = np.minimum(*end_degrees), np.maximum(*end_degrees)
        sizes = np.ones(len(common)), np.log(min_degree), np.log(max_degree), np.log1p(common)
        overlaps = common / min_degree, common / max_degree
        return np.array([*sizes, *overlaps, np.sqrt(self._resource_allocation[edges])]).T


@kernel
def _count_common_friends(
    offsets: Ints,
    friends: Int32s,
    common: Float32s,
    resource_allocation: Float32s,
    start: int,
    stop: int,
) -> None:
    """Fill in each edge's count of `common` friends, and their sum of 1 / degree."""
    member_by_user, links = np.zeros(len(offsets), np.int32), np.empty(0, np.int32)
    for user in range(start, stop):
        starts, links = extract_ego_network(offsets, friends, user, member_by_user, links)
        first = offsets[user]
        for member in range(len(starts) - 1):
            friend = friends[first + member]
            share = 1 / (offsets[friend + 1] - offsets[friend])
            common[first + member] = starts[member + 1] - starts[member]
            for link in range(starts[member], starts[member + 1]):
                resource_allocation[first + links[link]] += share
