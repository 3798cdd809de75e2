"""A model of whether two friends live near each other when at least one home is unknown.

It is fitted on the input graph by cross-validation: some known homes are hidden, the others are
propagated, and the edges of the hidden homes are the examples.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from broadstreet_models.arrays import Bools, Floats, Ints
from broadstreet_models.friends import logistic
from broadstreet_models.friends.edge_features import EdgeModel
from broadstreet_models.friends.graph import FriendGraph, ProgressCallback, ignore_progress
from broadstreet_models.friends.label_propagation import (
    RegionScores,
    compute_agreement,
    propagate_regions,
)
from broadstreet_models.friends.regions import HomeMap

_FOLD_COUNT = 10
_TARGET_EXAMPLE_COUNT = 20_000
# Starting weights, pooled over the graphs in docs/performance.md, for a graph with few homes known
# and for one with many. The first five are for edges with one end located, the rest for neither.
_SPARSE_PRIOR = np.array([0.29, 0.62, -0.01, 0.52, 0.25, -0.34, -0.03, 0.55, 0.77, 0.38])
_DENSE_PRIOR = np.array([0.85, 1.02, -0.33, 0.25, -0.03, -0.34, -0.04, 0.51, 0.78, 0.37])
_DENSE_FRACTION = 0.15  # of users with a known home
_PENALTY = 30.0
_USER_WEIGHT_EXPONENT = 0.7


class KnownEdges(NamedTuple):
    """For each edge, whether both homes are known, and whether they are local."""

    both: Bools
    local: Bools  # false unless both homes are known


class Inference(NamedTuple):
    """One set of known homes, and the region scores propagated from them."""

    home_map: HomeMap
    region_scores: RegionScores


def find_known_edges(graph: FriendGraph, home_map: HomeMap) -> KnownEdges:
    """Compare the homes in `home_map` at the two ends of each edge of `graph`."""
    located, points = home_map.is_located, home_map.points
    both = located[graph.owners] & located[graph.friends]
    local = np.zeros_like(both)

    def measure_edges(start: int, stop: int) -> None:
        first, last = graph.offsets[[start, stop]]
        edges = first + np.flatnonzero(both[first:last])
        local[edges] = home_map.is_near(points[graph.owners[edges]], points[graph.friends[edges]])

    graph.run_in_parallel(measure_edges)
    return KnownEdges(both, local)


class LocalityModel:
    """Fitted on construction. `home_map` must have at least one known home."""

    def __init__(
        self,
        graph: FriendGraph,
        home_map: HomeMap,
        known: KnownEdges,
        seed: int = 0,
        on_progress: ProgressCallback = ignore_progress,
    ) -> None:
        self.graph, self._home_map, self._known, self._seed = graph, home_map, known, seed
        self._edge_model = EdgeModel.fit(graph, *known)
        on_progress(0.25)
        self.inference = self._infer_regions(home_map)
        on_progress(0.35)
        density = min(1, home_map.is_located.mean() / _DENSE_FRACTION)
        prior = _SPARSE_PRIOR + (_DENSE_PRIOR - _SPARSE_PRIOR) * density
        self._weights = logistic.fit(*self._build_examples(), prior, _PENALTY)
        on_progress(0.4)

    def iter_folds(self) -> Iterator[tuple[Bools, Inference]]:
        """Yield a mask of each tenth of the located users, and the inference without them."""
        folds = np.random.default_rng(self._seed).integers(_FOLD_COUNT, size=self.graph.user_count)
        for fold in range(_FOLD_COUNT):
            hidden = (folds == fold) & self._home_map.is_located
            if hidden.any():
                yield hidden, self._infer_regions(self._home_map.hide_users(hidden))

    def is_reached(self, inference: Inference, edges: Ints) -> Bools:
        """Return whether a known home has propagated to both ends of each of `edges`."""
        best = inference.region_scores.shares[:, 0]
        return (best[self.graph.owners[edges]] > 0) & (best[self.graph.friends[edges]] > 0)

    def predict_local(self, inference: Inference, edges: Ints) -> Bools:
        """Return whether each of `edges` is predicted to be local."""
        return self._compute_features(inference, edges) @ self._weights > 0

    def _infer_regions(self, home_map: HomeMap) -> Inference:
        # A located user whose located friends live elsewhere says little about the others.
        graph, located = self.graph, home_map.is_located
        is_known = self._known.both & located[graph.owners] & located[graph.friends]
        friends = np.bincount(graph.owners[is_known], minlength=graph.user_count)
        near = np.bincount(graph.owners[is_known & self._known.local], minlength=graph.user_count)
        user_weights = (2 * (near + 1) / (friends + 2)) ** _USER_WEIGHT_EXPONENT
        return Inference(
            home_map, propagate_regions(graph, self._edge_model.weights, home_map, user_weights)
        )

    def _build_examples(self) -> tuple[Floats, Bools]:
        graph = self.graph
        is_example = self._known.both & (graph.owners < graph.friends)
        features, targets = [np.empty((0, len(_SPARSE_PRIOR)))], [np.empty(0, np.bool_)]
        for hidden, inference in self.iter_folds():
            edges = np.flatnonzero(is_example & (hidden[graph.owners] | hidden[graph.friends]))
            stride = 1 + len(edges) // (4 * _TARGET_EXAMPLE_COUNT)
            edges = edges[self.is_reached(inference, edges)][::stride]
            features.append(self._compute_features(inference, edges))
            targets.append(self._known.local[edges])
            if sum(map(len, targets)) >= _TARGET_EXAMPLE_COUNT:
                break
        return np.concatenate(features), np.concatenate(targets)

    def _compute_features(self, inference: Inference, edges: Ints) -> Floats:
        owners, friends = self.graph.owners[edges], self.graph.friends[edges]
        home_map, region_scores = inference
        agreement = compute_agreement(region_scores, home_map, owners, friends)
        shares = region_scores.shares
        joint_share = shares[owners].sum(axis=1) * shares[friends].sum(axis=1)
        neither = (home_map.regions[owners] < 0) & (home_map.regions[friends] < 0)
        normalized_agreement = np.minimum(1, agreement / (joint_share + 1e-9))
        columns = np.array(
            [
                np.ones(len(edges)),
                logistic.compute_log_odds(agreement),
                joint_share,
                logistic.compute_log_odds(normalized_agreement),
                self._edge_model.log_odds[edges] * (1 - joint_share),
            ]
        )
        return np.concatenate([columns * ~neither, columns * neither]).T
