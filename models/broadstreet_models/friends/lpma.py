"""The Local Probability Maximization Algorithm: which friends are local, from topology alone.

Two local members of a user's ego network are linked with probability `P_local`, and any other two
with `P_nonlocal`. LPMA flips one friend's label at a time while that raises the likelihood. Only
pairs of local members depend on the labels, so a flip's gain follows from two counts: the local
members, and the friend's links to them.

>>> first, second = np.array([[0, 0, 0, 0, 1, 1, 2], [1, 2, 3, 4, 2, 3, 3]])
>>> graph = FriendGraph.from_pairs(5, first, second)
>>> run_lpma(graph, LinkProbabilities(0.8, 0.2))[:4]
array([ True,  True,  True, False])
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from broadstreet_models.arrays import Bools, Ints
from broadstreet_models.friends.ego_networks import extract_ego_network
from broadstreet_models.friends.graph import FriendGraph, Int32s, ProgressCallback, ignore_progress
from broadstreet_models.friends.label_config import RESTARTS
from broadstreet_models.jit import kernel

_PRIOR_PAIRS = 50  # the default probabilities count as this many observed pairs
_MAX_SAMPLED_EDGES = 500_000  # for estimating the link probabilities
_STRATEGY_COUNT = 4
_RANDOM, _ONE_HOP, _TWO_HOPS, _BEST_AND_ONE_HOP = range(_STRATEGY_COUNT)
_PRIME = 1_000_003  # as a stride, visits every member before any repeats
_WORK_PER_USER = 200_000  # links times rounds of restarts, so a large clique gets one round
_MIN_GAIN = 1e-9  # a smaller gain is rounding error, which could flip a label indefinitely


class LinkProbabilities(NamedTuple):
    """`P_local` and `P_nonlocal`. The defaults were estimated on Gowalla."""

    local: float = 0.23
    non_local: float = 0.10

    @property
    def gains(self) -> tuple[float, float]:
        """The log likelihood gain if a linked pair is local, and if an unlinked pair is."""
        return math.log(self.local / self.non_local), math.log(
            (1 - self.local) / (1 - self.non_local)
        )


def run_lpma(
    graph: FriendGraph,
    link_probabilities: LinkProbabilities,
    restarts: int = RESTARTS,
    seed: int = 0,
    on_progress: ProgressCallback = ignore_progress,
) -> Bools:
    """Return whether each edge's friend is local to its owner, by the best of `restarts` searches.

    Very small ego networks, and those with tens of thousands of links, get fewer restarts. A user's
    labels depend only on their ego network and the other arguments.
    """
    local = np.zeros(len(graph.friends), np.bool_)
    state = int(np.random.default_rng(seed).integers(1 << 32))
    adjacency, gains = (graph.offsets, graph.friends), link_probabilities.gains
    graph.run_in_parallel(
        partial(_label_users, *adjacency, gains, restarts, state, local), on_progress
    )
    return local


def estimate_link_probabilities(
    graph: FriendGraph, known: Bools, local: Bools
) -> LinkProbabilities:
    """Estimate both probabilities from the pairs of friends whose edges to a user are `known`."""
    users = np.flatnonzero(np.bincount(graph.owners[known], minlength=graph.user_count) > 1)
    stride = 1 + int(graph.degrees[users].sum()) // _MAX_SAMPLED_EDGES
    counts = _count_pairs(graph.offsets, graph.friends, users[::stride].copy(), known, local)
    pairs, linked = counts.sum(axis=1), counts[:, 1]
    other, near = (linked + _PRIOR_PAIRS * np.array(LinkProbabilities()[::-1])) / (
        pairs + _PRIOR_PAIRS
    )
    return LinkProbabilities(float(near), float(other))


@kernel
def _search_locally(
    starts: Ints, links: Int32s, gains: tuple[float, float], local: Bools, local_link_counts: Int32s
) -> float:
    """Hill-climb `local` in place. Returns its log likelihood, relative to no local friend."""
    linked_gain, unlinked_gain = gains
    size = 1  # the user is local, and is linked to every member
    for member in range(len(local)):
        count = 1
        for link in range(starts[member], starts[member + 1]):
            count += local[links[link]]
        local_link_counts[member] = count
        size += local[member]
    converged = False
    while not converged:
        converged = True
        for member in range(len(local)):
            step = -1 if local[member] else 1
            unlinked_count = size - local[member] - local_link_counts[member]
            if (
                step * (local_link_counts[member] * linked_gain + unlinked_count * unlinked_gain)
                > _MIN_GAIN
            ):
                local[member], converged = not local[member], False
                size += step
                for link in range(starts[member], starts[member + 1]):
                    local_link_counts[links[link]] += step
    link_ends = size - 1
    for member in range(len(local)):
        link_ends += local_link_counts[member] * local[member]
    return link_ends // 2 * linked_gain + (size * (size - 1) - link_ends) // 2 * unlinked_gain


@kernel
def _draw_random(state: int) -> int:
    """Return the 32-bit pseudorandom number after `state`. Threads cannot share numpy's RNG."""
    return (state * 1_664_525 + 1_013_904_223) & 0xFFFFFFFF


@kernel
def _initialize_labels(
    starts: Ints, links: Int32s, restart: int, state: int, best: Bools, local: Bools
) -> int:
    """Write the initial labels for `restart` to `local`, and return the generator's `state`.

    Random labels, as published, seldom lead to a small dense group. So three restarts in four begin
    from the neighborhood of one member after another.
    """
    strategy = restart % _STRATEGY_COUNT
    state = _draw_random(state)
    share = 0 if strategy != _RANDOM else state if restart else 1 << 31
    for member in range(len(local)):
        state = _draw_random(state)
        local[member] = (state < share) | (best[member] & (strategy == _BEST_AND_ONE_HOP))
    if strategy != _RANDOM:
        member = (restart - restart // _STRATEGY_COUNT) * _PRIME % len(local)
        local[member] = True
        for link in range(starts[member], starts[member + 1]):
            other = links[link]
            local[other] = True
            for next_link in range(starts[other], starts[other + (strategy == _TWO_HOPS)]):
                local[links[next_link]] = True
    return state


@kernel
def _label_users(
    offsets: Ints,
    friends: Int32s,
    gains: tuple[float, float],
    restarts: int,
    seed: int,
    labels: Bools,
    start: int,
    stop: int,
) -> None:
    """Write the best labels found to `labels`, for the users in `[start, stop)`."""
    member_by_user, links = np.zeros(len(offsets), np.int32), np.empty(0, np.int32)
    for user in range(start, stop):
        first, size = offsets[user], offsets[user + 1] - offsets[user]
        starts, links = extract_ego_network(offsets, friends, user, member_by_user, links)
        local, local_link_counts = np.empty(size, np.bool_), np.empty(size, np.int32)
        state, best = seed, -np.inf
        rounds = min(size, max(1, _WORK_PER_USER // (1 + starts[size])))
        for restart in range(min(restarts, _STRATEGY_COUNT * rounds)):
            state = _initialize_labels(
                starts, links, restart, state, labels[first : first + size], local
            )
            likelihood = _search_locally(starts, links, gains, local, local_link_counts)
            if likelihood > best + _MIN_GAIN:
                best = likelihood
                for member in range(size):
                    labels[first + member] = local[member]


@kernel
def _count_pairs(offsets: Ints, friends: Int32s, users: Ints, known: Bools, local: Bools) -> Ints:
    """Count pairs of known members, by whether both are local (row) and linked (column)."""
    counts = np.zeros((2, 2), np.int64)
    member_by_user, links = np.zeros(len(offsets), np.int32), np.empty(0, np.int32)
    for user in users:
        starts, links = extract_ego_network(offsets, friends, user, member_by_user, links)
        first, known_count, near = offsets[user], 0, 0
        for member in range(len(starts) - 1):
            if not known[first + member]:
                continue
            local_pair_count = near if local[first + member] else 0
            counts[1, 0] += local_pair_count
            counts[0, 0] += known_count - local_pair_count
            known_count, near = known_count + 1, near + local[first + member]
            for other in links[starts[member] : starts[member + 1]]:
                if other < member and known[first + other]:
                    both = int(local[first + member] and local[first + other])
                    counts[both, 0] -= 1
                    counts[both, 1] += 1
    return counts
