import numpy as np
import pytest

from broadstreet_models.friends import ego_networks
from broadstreet_models.friends.graph import FriendGraph
from broadstreet_models.friends.lpma import (
    LinkProbabilities,
    _search_locally,
    estimate_link_probabilities,
    run_lpma,
)
from tests.support.friends import (
    extract_ego_network,
    generate_ego_network,
    generate_towns,
    is_optimal,
    run_reference_lpma,
)


def run_local_search(graph, user, start, probabilities):
    """Return the labels after one of the product's searches for `user`, from those in `start`."""
    buffers = np.zeros(graph.user_count, np.int32), np.empty(0, np.int32)
    starts, links = ego_networks.extract_ego_network(graph.offsets, graph.friends, user, *buffers)
    local = start.copy()
    _search_locally(starts, links, probabilities.gains, local, np.empty(len(local), np.int32))
    return local


def assert_search_matches_reference(graph, user, probabilities, rng):
    friends, links = extract_ego_network(graph, user)
    start, members = rng.random(len(friends)) < 0.5, np.array(friends)
    expected = run_reference_lpma(user, friends, links, members[start].tolist(), *probabilities)
    actual = run_local_search(graph, user, start, LinkProbabilities(*probabilities))
    assert {user, *members[actual].tolist()} == expected


def test_local_search_matches_the_published_algorithm_from_the_same_start():
    rng = np.random.default_rng(1)
    for _ in range(200):
        graph, probabilities = generate_ego_network(rng, 24)
        assert_search_matches_reference(graph, 0, probabilities, rng)


def test_ego_networks_are_extracted_from_a_graph_with_a_hub():
    rng = np.random.default_rng(2)
    pairs, _ = generate_towns(1000, 2500)
    star = np.column_stack([np.full(800, 500), rng.permutation(1000)[:800]])
    graph = FriendGraph.from_pairs(1000, *np.concatenate([pairs, star]).T)
    for user in np.flatnonzero((graph.degrees > 0) & (graph.degrees < 15))[:150].tolist():
        assert_search_matches_reference(graph, user, (0.45, 0.1), rng)


def test_restarts_reach_the_optimum_on_99_in_100_small_networks():
    rng, reached = np.random.default_rng(3), []
    for _ in range(400):
        graph, probabilities = generate_ego_network(rng, 17)
        reached.append(
            is_optimal(graph, 0, run_lpma(graph, LinkProbabilities(*probabilities)), probabilities)
        )
    assert np.mean(reached) >= 0.99


def test_labels_do_not_change_when_unconnected_users_are_added():
    pairs, _ = generate_towns(300, 3000)
    separate = run_lpma(FriendGraph.from_pairs(300, *pairs.T), LinkProbabilities())
    joined = run_lpma(
        FriendGraph.from_pairs(600, *np.concatenate([pairs, pairs + 300]).T), LinkProbabilities()
    )
    assert 0 < separate.mean() < 1
    assert joined.tolist() == 2 * separate.tolist()


def test_link_probabilities_are_recovered_from_known_homes():
    rng = np.random.default_rng(4)
    near = np.arange(301) <= 120
    first, second = np.triu_indices(301, 1)
    linked = (first == 0) | (rng.random(len(first)) < np.where(near[second], 0.4, 0.05))
    graph = FriendGraph.from_pairs(301, first[linked], second[linked])
    known = (graph.owners == 0) & (graph.friends % 4 > 0)
    probabilities = estimate_link_probabilities(graph, known, known & near[graph.friends])
    assert probabilities == pytest.approx((0.4, 0.05), rel=0.08)


def test_default_link_probabilities_apply_with_no_known_home():
    graph = FriendGraph.from_pairs(3, np.array([0, 1]), np.array([1, 2]))
    all_false = np.zeros(4, bool)
    assert estimate_link_probabilities(graph, all_false, all_false) == pytest.approx(
        LinkProbabilities()
    )
