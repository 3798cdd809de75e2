"""Classification metrics and threshold selection."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score, roc_curve

from broadstreet_models.arrays import Bools, Floats
from broadstreet_models.text.classifier import Classifier

_MIN_POSTS = 3
_THRESHOLD_COUNT = 1000
_SMOOTHING_WIDTH = 0.2  # times the standard deviation of the sick posts' scores


class Metrics(NamedTuple):
    """A metric is None where it is undefined. Intervals are 95% Wilson intervals."""

    posts: int
    sick: int
    flagged: int
    precision: float | None
    precision_interval: tuple[float, float] | None
    recall: float | None
    recall_interval: tuple[float, float] | None
    f1: float | None
    roc_area: float | None
    prevalence: float
    implied_precision: float | None
    """Precision at `prevalence`, given the measured true and false positive rates."""


class Phrase(NamedTuple):
    phrase: str
    weight: float  # mean contribution to a post's score
    posts: int


def compute_metrics(scores: Floats, sick: Bools, prevalence: float) -> Metrics:
    flags = scores > 0
    true_positives, flagged, positives = (
        int((flags & sick).sum()),
        int(flags.sum()),
        int(sick.sum()),
    )
    has_both_classes = 0 < positives < len(sick)
    implied = None
    if has_both_classes and flagged:
        rates = flags[sick].mean() * prevalence, flags[~sick].mean() * (1 - prevalence)
        implied = float(rates[0] / sum(rates))
    return Metrics(
        len(sick),
        positives,
        flagged,
        *_estimate_proportion(true_positives, flagged),
        *_estimate_proportion(true_positives, positives),
        2 * true_positives / (flagged + positives) if positives else None,
        float(roc_auc_score(sick, scores)) if has_both_classes else None,
        prevalence,
        implied,
    )


def select_threshold(scores: Floats, sick: Bools, weights: Floats, prevalence: float) -> float:
    """Return the threshold on `scores` with the best F1 at `prevalence`.

    F1 is smoothed over nearby thresholds, because its exact maximum depends on a few posts.
    """
    false_positive_rates, recalls, thresholds = roc_curve(
        sick, scores, sample_weight=weights, drop_intermediate=False
    )
    true_positives = recalls * prevalence
    f1 = (
        2 * true_positives / (prevalence + true_positives + false_positive_rates * (1 - prevalence))
    )
    candidates, step = np.linspace(scores.min(), scores.max(), _THRESHOLD_COUNT, retstep=True)
    sigma = _SMOOTHING_WIDTH * scores[sick].std() / step if step else 0
    candidate_f1 = f1[np.searchsorted(-thresholds, -candidates) - 1]
    smoothed = gaussian_filter1d(candidate_f1, max(sigma, 1), mode="constant")
    return float(np.median(candidates[np.isclose(smoothed, smoothed.max())]))


def rank_phrases(classifier: Classifier, texts: Iterable[str]) -> list[Phrase]:
    """Return the phrases in at least three of `texts`, by descending mean contribution."""
    contributions: dict[str, list[float]] = defaultdict(list)
    for text in texts:
        for phrase, contribution in classifier.compute_phrase_terms(text).items():
            contributions[phrase].append(contribution)
    phrases = [
        Phrase(phrase, float(np.mean(values)), len(values))
        for phrase, values in contributions.items()
        if len(values) >= _MIN_POSTS
    ]
    return sorted(phrases, key=lambda phrase: -phrase.weight)


def _estimate_proportion(
    true_positives: int, trials: int
) -> tuple[float | None, tuple[float, float] | None]:
    if not trials:
        return None, None
    low, high = binomtest(true_positives, trials).proportion_ci(method="wilson")
    return true_positives / trials, (float(low), float(high))
