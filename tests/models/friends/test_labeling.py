import numpy as np
import pytest

from broadstreet_models.friends import graph as graph_module
from broadstreet_models.friends.graph import FriendGraph
from broadstreet_models.friends.home_areas import (
    HOME,
    apply_visits,
    compute_centers,
    convert_to_cartesian,
)
from broadstreet_models.friends.label_config import HOMES, LPMA, MODEL, LabelConfig
from broadstreet_models.friends.labeling import label_edges
from broadstreet_models.friends.regions import HomeMap, encode_places
from tests.support.friends import (
    generate_towns,
    load_public_graph,
    sample_known_homes,
    score_hidden_friends,
)


@pytest.fixture(scope="module")
def dataset():
    pairs, homes = generate_towns(3000, 15_000)
    return FriendGraph.from_pairs(3000, *pairs.T), convert_to_cartesian(*homes.T)


@pytest.mark.parametrize(("share", "min_accuracy"), [(0.05, 0.9), (0.2, 0.95), (1, 1)])
def test_the_default_label_beats_lpma_however_many_homes_are_known(dataset, share, min_accuracy):
    graph, points = dataset
    home_map = sample_known_homes(points, share, seed=0)
    labels = label_edges(graph, home_map, LabelConfig())
    expected = home_map.is_near(points[graph.owners], points[graph.friends])
    assert (labels.local == expected).mean() >= min_accuracy > (labels.lpma == expected).mean()
    both = home_map.is_located[graph.owners] & home_map.is_located[graph.friends]
    assert np.array_equal(labels.source == HOMES, both)
    decided = labels.source != LPMA
    assert np.array_equal(labels.local[decided], labels.local[graph.reverse_edges][decided])


@pytest.mark.parametrize(
    ("share", "label_config"), [(0, LabelConfig()), (0.5, LabelConfig(lpma_only=True))]
)
def test_only_lpma_is_used_with_no_homes_or_on_request(dataset, share, label_config):
    labels = label_edges(dataset[0], sample_known_homes(dataset[1], share, seed=0), label_config)
    assert np.array_equal(labels.local, labels.lpma)
    assert (labels.source == LPMA).all()


def test_homes_spread_over_several_hops_and_lpma_labels_what_they_cannot_reach():
    graph = FriendGraph.from_pairs(7, np.array([0, 1, 2, 3, 5]), np.array([1, 2, 3, 4, 6]))
    points = np.full((7, 3), np.nan)
    points[0] = convert_to_cartesian(40.7, -74)
    labels = label_edges(graph, HomeMap.from_points(points, 50), LabelConfig())
    assert labels.source.tolist() == 8 * [MODEL] + 2 * [LPMA]


@pytest.mark.parametrize(
    ("point", "other", "local"),
    [
        ((0, 0), (49.9 / 111.195, 0), True),
        ((0, 0), (50.1 / 111.195, 0), False),
        ((-16.8, 179.9), (-16.8, -179.9), True),
        ((89.9, 0), (89.9, 180), True),
    ],
)
def test_local_means_within_50_km_along_the_surface(point, other, local):
    home_map = HomeMap.from_points(convert_to_cartesian(*np.array([point, other]).T), 50)
    labels = label_edges(
        FriendGraph.from_pairs(2, np.array([0]), np.array([1])), home_map, LabelConfig()
    )
    assert labels.local.tolist() == [local, local]


@pytest.mark.parametrize("local_km", [0.001, 50, 1e6])
def test_places_are_local_only_to_themselves(local_km):
    graph = FriendGraph.from_pairs(3, np.array([0, 0]), np.array([1, 2]))
    home_map = HomeMap.from_points(encode_places(np.array([4, 4, 5])), local_km)
    assert label_edges(graph, home_map, LabelConfig()).local[:2].tolist() == [True, False]


def test_labels_do_not_depend_on_the_task_size(dataset, monkeypatch):
    graph, home_map = dataset[0], sample_known_homes(dataset[1], 0.05, seed=0)
    expected = label_edges(graph, home_map, LabelConfig())
    monkeypatch.setattr(graph_module, "_EDGES_PER_TASK", 3000)
    assert np.array_equal(label_edges(graph, home_map, LabelConfig())[:3], expected[:3])


def test_a_graph_with_no_friendships_has_no_labels():
    empty = np.empty(0, np.int64)
    for points in np.empty((0, 3)), convert_to_cartesian(np.ones(2), np.ones(2)):
        labels = label_edges(
            FriendGraph.from_pairs(len(points), empty, empty),
            HomeMap.from_points(points, 50),
            LabelConfig(),
        )
        assert len(labels.local) == 0


def test_a_commuter_between_two_areas_is_not_moved_by_one_trip():
    days = np.arange(11)
    lat = np.append(np.resize([40.6, 40.8], 10), 51.5)
    home = apply_visits(np.empty(0, HOME), 0 * days, days * 86_400 + 1, lat, np.full(11, -74.0))
    assert compute_centers(home)[0] == pytest.approx([40.7], abs=0.2)


def test_the_model_beats_a_vote_of_located_friends_on_gowalla(shared_data):
    graph = load_public_graph(shared_data, "gowalla_active")
    scores = [score_hidden_friends(*graph, share=0.2, seed=seed) for seed in range(4)]
    default, vote = (np.mean([score[name] for score in scores]) for name in ("default", "vote"))
    assert default >= max(0.85, vote + 0.02)
