"""Online logistic regression: River learns the relative risks, and a filter tracks the rate."""

import msgspec
import numpy as np
from scipy.special import expit

from broadstreet_models.arrays import Bools, Floats
from broadstreet_models.forecast.features import (
    FEATURE_STEP,
    PRIOR_PRECISION,
    PRIOR_WEIGHTS,
    Features,
)
from broadstreet_models.river_imports import defer_unused_modules

with defer_unused_modules():
    from river.linear_model import LogisticRegression
    from river.optim import SGD

    LogisticRegression(SGD(1)).learn_one({0: 0.0}, True)  # loads the modules that learning uses

_MAX_CASES = 1000  # learnt from in one day, which bounds the cost for any population
_CONTROLS_PER_CASE, _MAX_CONTROLS = 50, 4000
_POOL_COUNT = 12  # of cases and of controls in one day
_PRECISION_DECAY = 0.99  # a day
_RATE_DRIFT = 0.12**2  # the variance of the daily change in the overall log odds


class Learner(msgspec.Struct):
    """The model's parameters, which hold nothing about any one user."""

    weights: list[float] = msgspec.field(default_factory=PRIOR_WEIGHTS.tolist)
    precision: list[list[float]] = msgspec.field(default_factory=PRIOR_PRECISION.tolist)
    intercept: float | None = None  # None until the first prediction
    intercept_variance: float = 4.0

    def predict(self, features: Features, initial_rate: float) -> Floats:
        """Return a probability for each row. The very first call has the mean `initial_rate`."""
        scores = self._compute_scores(features)
        if self.intercept is None:
            self.intercept = float(np.log(initial_rate / np.exp(scores).mean()))
        return np.asarray(expit(scores + self.intercept))

    def learn_day(self, features: Features, outcomes: Bools, seed: int) -> None:
        """Learn from one whole day that has been predicted. `seed` fixes the sampling."""
        assert self.intercept is not None
        scores = self._compute_scores(features)
        # A gamma-Poisson update of the overall rate.
        prior_cases, cases = 1 / self.intercept_variance, int(outcomes.sum())
        expected_cases = expit(scores + self.intercept).sum()
        self.intercept += float(np.log((prior_cases + cases) / (prior_cases + expected_cases)))
        self.intercept_variance = 1 / (prior_cases + cases) + _RATE_DRIFT
        if 0 < cases < len(outcomes):
            self._learn_weights(features, outcomes, scores, np.random.default_rng(seed))
            # New weights redistribute the day's risk, and leave its total as it was.
            old_total, new_total = np.exp([scores, self._compute_scores(features)]).sum(axis=1)
            self.intercept += float(np.log(old_total / new_total))

    def _learn_weights(
        self, features: Features, outcomes: Bools, scores: Floats, rng: np.random.Generator
    ) -> None:
        """Fit a correction to the weights on the day's cases and a sample of controls.

        Controls are drawn in proportion to their odds, so within the sample the present weights
        predict a constant, whatever the day's rate. Features are whitened by the accumulated
        precision, which makes one pass of gradient descent at rate 1 approximate a Newton step.
        With a constant prediction, the gradient of a pool of rows with one outcome is that of
        their mean, weighted by their number, so River takes a few pools in place of every row.
        """
        cases = rng.permutation(np.flatnonzero(outcomes))[:_MAX_CASES]
        odds = np.where(outcomes, 0, np.exp(scores - scores[~outcomes].max()))
        control_count = min(_CONTROLS_PER_CASE * len(cases), _MAX_CONTROLS)
        quantiles = (np.arange(control_count) + rng.random()) / control_count
        controls = np.searchsorted(np.cumsum(odds), quantiles * odds.sum(), side="right")
        sample = np.concatenate([cases, rng.permutation(controls)])
        centred = features[sample] * FEATURE_STEP
        centred -= centred.mean(axis=0)

        case_share = len(cases) / len(sample)
        precision = PRIOR_PRECISION + _PRECISION_DECAY * (self.precision - PRIOR_PRECISION)
        precision += case_share * (1 - case_share) * centred.T @ centred
        whitening = np.linalg.inv(np.linalg.cholesky(precision))
        model = LogisticRegression(
            SGD(1), intercept_init=np.log(len(cases) / control_count), intercept_lr=0
        )
        pool_count = min(len(cases), _POOL_COUNT)
        pools = (np.array_split(each, pool_count) for each in np.split(centred, [len(cases)]))
        for case_pool, control_pool in zip(*pools, strict=True):
            for pool, is_case in ((case_pool, True), (control_pool, False)):
                row = whitening @ pool.mean(axis=0)
                model.learn_one(dict(enumerate(row.tolist())), is_case, w=len(pool))
        correction = np.array([weight for _, weight in sorted(model.weights.items())])
        self.weights = (self.weights + correction @ whitening).tolist()
        self.precision = precision.tolist()

    def _compute_scores(self, features: Features) -> Floats:
        weights = np.array(self.weights, np.float32) * np.float32(FEATURE_STEP)
        return np.asarray(features.astype(np.float32) @ weights, np.float64)
