"""The method of Sadilek, Kautz and Silenzio, "Modeling Spread of Disease from Social Interactions".

Two SVMs with asymmetric costs label the extremes of an unlabelled pool. A final SVM learns from
their labels and the given ones to optimize ROC area. Cross-validation selects its threshold.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import LinearSVC

from broadstreet_models.arrays import Bytes, Floats, Ints
from broadstreet_models.text.classifier import Classifier, ModelError
from broadstreet_models.text.features import SLOT_COUNT, Features, extract_features
from broadstreet_models.text.lexicon import read_lexicon
from broadstreet_models.text.metrics import select_threshold
from broadstreet_models.text.ranking_svm import fit_ranking

OTHER, UNSURE, SICK = 0, 1, 2
"""Labels. An unsure post is ranked between the other two, and should not be flagged."""
POOL, ORDINARY = 3, 4
"""Unlabelled posts: those likely to be about health, and those from an unfiltered stream."""

FOLD_COUNT = 4
MIN_EXAMPLES = 2 * FOLD_COUNT

_MIN_OCCURRENCES = 3
_COMMON_OCCURRENCES = 20
_REFERENCE_OCCURRENCES = 100
_PENALTY_RATIO = 100
_CONFIDENT_SHARE = 0.1
_CASCADE_COST = 0.01
_PAIR_COSTS = {(SICK, OTHER): 0.2, (SICK, UNSURE): 0.2, (UNSURE, OTHER): 0.005}
_MIN_WEIGHT = 5e-4


class Corpus(NamedTuple):
    texts: list[str]
    kinds: Ints
    weights: Floats
    """Sample weights for fitting."""
    threshold_weights: Floats
    """Sample weights for selecting the threshold, where ordinary posts count as not sick."""


class TrainingResult(NamedTuple):
    classifier: Classifier
    held_out_scores: Floats
    """Each post's cross-validated score, minus the threshold."""
    cascade_sick_count: int
    cascade_other_count: int


class Trainer:
    """Fits linear models to `corpus`, deterministically. Raises `ModelError` if it is too small."""

    def __init__(self, corpus: Corpus) -> None:
        self._kinds, self._weights, self._lexicon = corpus.kinds, corpus.weights, read_lexicon()
        sick_count, other_count = (int((corpus.kinds == kind).sum()) for kind in (SICK, OTHER))
        if min(sick_count, other_count) < MIN_EXAMPLES:
            raise ModelError(
                f"training needs {MIN_EXAMPLES} sick posts and {MIN_EXAMPLES} others at least, "
                f"and has {sick_count:,} and {other_count:,}"
            )
        features = extract_features(corpus.texts, self._lexicon)
        self._matrix, self._slots = _build_matrix(features)
        self._commonness = _compute_commonness(features)

    def cross_validate(self, advance: Callable[[float], None]) -> Floats:
        """Return each post's held-out score. Call `advance(1)` after each fold."""
        matrix, kinds, scores = self._matrix, self._kinds, np.empty(len(self._kinds))
        strata = np.where(kinds == UNSURE, POOL, kinds).clip(max=POOL)
        folds = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=0)
        for training_rows, held_out_rows in folds.split(kinds, strata):
            coefficients, _ = _fit_coefficients(
                matrix[training_rows], kinds[training_rows], self._weights[training_rows]
            )
            scores[held_out_rows] = matrix[held_out_rows] @ coefficients
            advance(1)
        return scores

    def fit(self) -> tuple[Classifier, Ints]:
        """Return a model with a bias of 0, and the corpus's `kinds` after the cascade."""
        weights = np.zeros(SLOT_COUNT, np.float32)
        weights[self._slots], labels = _fit_coefficients(self._matrix, self._kinds, self._weights)
        weights[abs(weights) < _MIN_WEIGHT] = 0
        return Classifier(weights, 0.0, self._lexicon, self._commonness), labels


def train(
    corpus: Corpus, prevalence: float, advance: Callable[[float], None] = lambda _: None
) -> TrainingResult:
    """Fit a linear model to `corpus`, with the best threshold at `prevalence`. Raise `ModelError`.

    `advance(1)` is called after each of `FOLD_COUNT + 1` fits.
    """
    trainer = Trainer(corpus)
    scores = trainer.cross_validate(advance)
    threshold = select_threshold(scores, corpus.kinds == SICK, corpus.threshold_weights, prevalence)
    classifier, labels = trainer.fit()
    advance(1)
    bias = -max(threshold, _MIN_WEIGHT)  # negative, so a post with no known feature is not flagged
    cascade_labels = labels[corpus.kinds >= POOL]
    counts = (int((cascade_labels == label).sum()) for label in (SICK, OTHER))
    return TrainingResult(replace(classifier, bias=bias), scores + bias, *counts)


def _build_matrix(features: Features) -> tuple[Any, Ints]:
    """Return the sparse matrix of posts by frequent features, and the slot of each column."""
    _, inverse, occurrences = np.unique(features.hashes, return_inverse=True, return_counts=True)
    is_frequent = occurrences[inverse] >= _MIN_OCCURRENCES
    if not is_frequent.any():
        raise ModelError(f"no word is in {_MIN_OCCURRENCES} posts; training needs more text")
    slots, columns = np.unique(features.slots[is_frequent], return_inverse=True)
    indices = features.post_indices[is_frequent].astype(np.int32), columns.astype(np.int32)
    shape = len(features.offsets) - 1, len(slots)
    return csr_array((features.values[is_frequent], indices), shape), slots


def _fit_coefficients(matrix: Any, kinds: Ints, weights: Floats) -> tuple[Floats, Ints]:
    """Return a coefficient for each column of `matrix`, and `kinds` after the cascade."""
    labels = _run_cascade(matrix, kinds, weights) if (kinds >= POOL).any() else kinds
    is_labelled = labels <= SICK
    other_weight = weights[labels == OTHER].sum()  # normalizes for the number of negatives
    costs = {pair: cost / other_weight for pair, cost in _PAIR_COSTS.items()}
    # Frequent features are regularized more, or they take weight from rarer, more specific ones.
    occurrences = np.bincount(matrix.indices, minlength=matrix.shape[1]).clip(min=1)
    scales = (_REFERENCE_OCCURRENCES / occurrences) ** 0.25
    scaled = (matrix[is_labelled] * scales).tocsr()
    return scales * fit_ranking(scaled, labels[is_labelled], weights[is_labelled], costs), labels


def _run_cascade(matrix: Any, kinds: Ints, weights: Floats) -> Ints:
    """Return `kinds`, with a label for each unlabelled post that an SVM is confident of."""
    is_labelled = (kinds == SICK) | (kinds == OTHER)

    def compute_scores(penalized_label: int) -> Floats:
        class_weight = {penalized_label: _PENALTY_RATIO}
        svm = LinearSVC(C=_CASCADE_COST, class_weight=class_weight, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            svm.fit(matrix[is_labelled], kinds[is_labelled], weights[is_labelled])
        return np.asarray(svm.decision_function(matrix))

    # The paper's C_s has few false positives, and its C_o few false negatives.
    c_s, c_o = compute_scores(OTHER), compute_scores(SICK)
    labels, pool = kinds.copy(), kinds == POOL
    labels[(kinds == ORDINARY) & (c_o < 0)] = OTHER
    if pool.any():
        labels[pool & (c_s > 0) & (c_s >= np.quantile(c_s[pool], 1 - _CONFIDENT_SHARE))] = SICK
        labels[pool & (c_o < 0) & (c_o <= np.quantile(c_o[pool], _CONFIDENT_SHARE))] = OTHER
    return labels


def _compute_commonness(features: Features) -> Bytes:
    hashes, occurrences = np.unique(features.hashes, return_counts=True)
    is_common, commonness = occurrences >= _COMMON_OCCURRENCES, np.zeros(SLOT_COUNT, np.uint8)
    levels = (np.log(occurrences[is_common]) / np.log(len(features.offsets))).clip(max=1)
    np.maximum.at(commonness, hashes[is_common] % SLOT_COUNT, (255 * levels).astype(np.uint8))
    return commonness
