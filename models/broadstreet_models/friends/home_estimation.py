"""Estimating a home region for each user with no position: the last step of the LPMA paper.

Three sources each propose a few regions: label propagation, the user's words, and those words
pooled with their local friends'. A logistic model ranks the candidates. It is fitted on located
users whose homes are hidden from all three, so its probability is a calibrated confidence.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from broadstreet_models.arrays import Bools, Floats, Ints
from broadstreet_models.friends import logistic
from broadstreet_models.friends.graph import Int32s
from broadstreet_models.friends.label_propagation import RegionScores
from broadstreet_models.friends.local_words import LocalWords
from broadstreet_models.friends.locality_model import Inference, LocalityModel

_PRIOR = np.array([0.0, 0.3, 0.5, 0.5, 0.3])
_PENALTY = 1.0
_TARGET_USER_COUNT = 10_000
_USERS_PER_STEP = 20_000


class Estimates(NamedTuple):
    """A row for each user for whom any source proposes a region."""

    users: Ints
    regions: Int32s
    confidence: Floats  # the probability that the home is local to the region's center


class _Candidates(NamedTuple):
    users: Ints
    regions: Int32s
    features: Floats


def estimate_homes(model: LocalityModel, words: csr_array | None, local: Bools | None) -> Estimates:
    """Estimate the homes that `model` does not know.

    `words` is from `WordCounts.build_matrix`. `local` labels the edges; if it is None, `model`
    does.
    """
    weights = logistic.fit(*_build_examples(model, words, local), _PRIOR, _PENALTY)
    generator = _CandidateGenerator(model, model.inference, words, local)
    unlocated_users = np.flatnonzero(~model.inference.home_map.is_located)
    parts = []
    for step in np.array_split(unlocated_users, 1 + len(unlocated_users) // _USERS_PER_STEP):
        users, regions, features = generator.generate_candidates(step)
        confidence = logistic.compute_sigmoid(features @ weights)
        order = np.lexsort((-confidence, users))
        best = order[np.diff(users[order], prepend=-1) > 0]
        parts.append((users[best], regions[best], confidence[best]))
    return Estimates(*map(np.concatenate, zip(*parts, strict=True)))


def _build_examples(
    model: LocalityModel, words: csr_array | None, local: Bools | None
) -> tuple[Floats, Bools]:
    """Return the features and targets of the candidates of located users, with homes hidden."""
    features, targets = [], []
    home_map, remaining_count = model.inference.home_map, _TARGET_USER_COUNT
    for hidden, inference in model.iter_folds():
        tested = np.flatnonzero(hidden)
        found = _CandidateGenerator(model, inference, words, local).generate_candidates(tested)
        features.append(found.features)
        targets.append(
            home_map.is_near(home_map.points[found.users], home_map.centers[found.regions])
        )
        if (remaining_count := remaining_count - len(tested)) <= 0:
            break
    return np.concatenate(features), np.concatenate(targets)


class _CandidateGenerator:
    def __init__(
        self,
        model: LocalityModel,
        inference: Inference,
        words: csr_array | None,
        local: Bools | None,
    ) -> None:
        self._model, self._inference, self._local = model, inference, local
        self._words = None if words is None else LocalWords(words, inference.home_map)

    def generate_candidates(self, users: Ints) -> _Candidates:
        """Return each region that any source proposes for each of `users`."""
        scores = self._inference.region_scores
        propagated = RegionScores(scores.regions[users], scores.shares[users])
        total = propagated.shares.sum(axis=1, keepdims=True)
        normalized = propagated._replace(shares=propagated.shares / total.clip(min=1e-30))
        sources = [propagated, normalized, *self._score_by_words(users)]
        pair_codes = [np.arange(len(users))[:, None] << 32 | each.regions for each in sources]
        pairs = np.unique(np.array(pair_codes)[np.array([each.shares > 0 for each in sources])])
        rows, regions = pairs >> 32, pairs.astype(np.int32)
        odds = [
            logistic.compute_log_odds(each.get_shares(rows, regions)) * (each.shares[rows, 0] > 0)
            for each in sources
        ]
        return _Candidates(users[rows], regions, np.array([np.ones(len(rows)), *odds]).T)

    def _score_by_words(self, users: Ints) -> list[RegionScores]:
        if self._words is None:
            return [RegionScores.allocate(len(users))] * 2
        own = self._words.counts[users]
        pooled = own + self._find_local_friends(users) @ self._words.counts
        return [self._words.score_regions(own), self._words.score_regions(pooled)]

    def _find_local_friends(self, users: Ints) -> csr_array:
        graph = self._model.graph
        degrees = graph.degrees[users]
        rows = np.repeat(np.arange(len(users)), degrees)
        edges = np.arange(len(rows)) + (graph.offsets[users + 1] - np.cumsum(degrees))[rows]
        local = (
            self._model.predict_local(self._inference, edges)
            if self._local is None
            else self._local[edges]
        )
        coordinates = rows[local], graph.friends[edges[local]]
        return csr_array((np.ones(local.sum()), coordinates), (len(users), graph.user_count))
