"""Online corrections to a trained model, one label at a time, with a guard against regressions."""

import tomllib
from pathlib import Path

import numpy as np

from broadstreet_models.arrays import Floats
from broadstreet_models.river_imports import defer_unused_modules
from broadstreet_models.text.classifier import MIN_OVERRIDE, Classifier
from broadstreet_models.text.features import Weights, extract_features
from broadstreet_models.text.sentence_model import MAX_UNCERTAIN_SCORE

with defer_unused_modules():
    from river.linear_model import PAClassifier

_MARGIN = 0.2
_ROUNDING_ALLOWANCE = 0.02
_MAX_EXTRA_MARGIN = 1.0
_MAX_STEP = 4.0  # in units of score
_PHRASE_SCALE = 0.2
_MAX_FLIPS = 2
_MAX_SCORE_SHIFT = 0.1


class Corrector:
    """Learns corrections to the weights of `base`. Equal sequences of labels give equal results.

    River's passive-aggressive learner (Crammer et al., JMLR 2006) finds the smallest update that
    classifies a post correctly. Rare unigrams are the cheapest to change, so "got the zorp again"
    updates `zorp` rather than `got`.
    """

    def __init__(self, base: Classifier, corrections: Weights) -> None:
        self.corrections = corrections.copy()
        self._base, self._live = base, base.with_corrections(self.corrections)
        self._learner = PAClassifier(mode=1, learn_intercept=False)
        self._guard = _RegressionGuard(base, self._live)

    def predict(self, text: str) -> bool:
        return bool(self._live.predict([text])[0])

    def learn(self, text: str, sick: bool) -> bool:
        """Learn that `text` has the label `sick`. Return False, unchanged, if the guard refuses."""
        slots, updates = self._compute_updates(text, sick)
        if not updates.any():
            return True
        previous = self.corrections[slots]
        self._set_corrections(slots, previous + updates)
        if not (is_accepted := self._guard.accepts(self._live)):
            self._set_corrections(slots, previous)
        return is_accepted

    def _compute_updates(self, text: str, sick: bool) -> tuple[list[int], Weights]:
        features = extract_features([text], self._base.lexicon)
        margin = self._compute_margin(float(self._base.score_features(features)[0]), sick)
        rarity = (1 - self._base.commonness[features.slots] / 255) ** 2
        scales = rarity * np.where(features.is_unigram, 1, _PHRASE_SCALE)
        example = dict(zip(features.slots.tolist(), scales.tolist(), strict=True))
        # Earlier corrections are in the intercept, so River holds only this update.
        self._learner.weights.clear()
        self._learner.C = _MAX_STEP / margin
        self._learner.intercept = self._live.score_features(features)[0] / margin
        self._learner.learn_one(example, sick)
        changes = [self._learner.weights[slot] * value for slot, value in example.items()]
        return list(example), (margin * np.array(changes) / features.values[:1]).astype(np.float32)

    def _compute_margin(self, base_score: float, sick: bool) -> float:
        """Return how far past the threshold to move a post with the linear `base_score`."""
        # A sick post with a very low base score has an unknown word. The extra margin gives that
        # word enough weight for longer posts too, where each feature has a smaller value.
        margin = _MARGIN + (min(max(-base_score, 0), _MAX_EXTRA_MARGIN) if sick else 0)
        if self._base.sentence_model:  # the post must override it, or cease to be uncertain
            base_margin = base_score if sick else -base_score
            required = min(base_margin + MIN_OVERRIDE, MAX_UNCERTAIN_SCORE)
            margin = max(margin, required + _ROUNDING_ALLOWANCE)
        return margin

    def _set_corrections(self, slots: list[int], corrections: Weights) -> None:
        self.corrections[slots] = corrections
        self._live.weights[slots] = self._base.weights[slots] + corrections


class _RegressionGuard:
    """Compares a corrected model with `base` on the posts in guard.toml."""

    def __init__(self, base: Classifier, initial: Classifier) -> None:
        config = tomllib.loads(Path(__file__).with_name("guard.toml").read_text("utf-8"))
        sick, other = config["sick"].splitlines(), config["other"].splitlines()
        self._is_sick = np.arange(len(sick) + len(other)) < len(sick)
        self._features = extract_features(sick + other, base.lexicon)
        self._scores = base.score_features(self._features)
        # Corrections from an earlier release's model may already exceed a limit on this one. They
        # may not regress further, but must not cause every later label to be refused.
        limits = _MAX_FLIPS, _MAX_SCORE_SHIFT, _MAX_SCORE_SHIFT
        self._limits = np.maximum(self._measure_regression(initial), limits)

    def accepts(self, model: Classifier) -> bool:
        return bool((self._measure_regression(model) <= self._limits).all())

    def _measure_regression(self, model: Classifier) -> Floats:
        """Return the count of new errors, the mean fall of sick posts and the rise of others."""
        shifts, is_sick = model.score_features(self._features) - self._scores, self._is_sick
        flips = ((self._scores > 0) == is_sick) & ((self._scores + shifts > 0) != is_sick)
        return np.array([flips.sum(), -shifts[is_sick].mean(), shifts[~is_sick].mean()])
