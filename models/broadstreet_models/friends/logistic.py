"""Logistic regression with a prior on the weights, so that it works with few examples."""

import numpy as np
lazy from scipy.optimize import least_squares

from broadstreet_models.arrays import Bools, Floats


def compute_sigmoid(scores: Floats) -> Floats:
    """Convert `scores` from log odds to probabilities."""
    return 0.5 + 0.5 * np.tanh(scores / 2)


def compute_log_odds(probabilities: Floats, margin: float = 0.02) -> Floats:
    """Convert `probabilities` to log odds, which `margin` keeps finite at 0 and 1."""
    return np.log((probabilities + margin) / (1 + margin - probabilities))


def fit(features: Floats, targets: Bools, prior: Floats, penalty: float) -> Floats:
    """Return the weights that minimize the Brier score plus `penalty * |weights - prior|^2`.

    Under the log loss, the few users who live far from all their friends would move the decision
    boundary away from where it is most accurate.

    >>> fit(np.ones((1000, 1)), np.arange(1000) < 731, np.zeros(1), 0.01).round(2)
    array([1.])
    """
    prior_scale = np.sqrt(penalty)

    def compute_residuals(weights: Floats) -> Floats:
        errors = compute_sigmoid(features @ weights) - targets
        return np.concatenate([errors, prior_scale * (weights - prior)])

    def compute_jacobian(weights: Floats) -> Floats:
        probabilities = compute_sigmoid(features @ weights)
        slopes = features * (probabilities * (1 - probabilities))[:, None]
        return np.concatenate([slopes, prior_scale * np.eye(len(prior))])

    return np.asarray(least_squares(compute_residuals, prior, compute_jacobian, method="lm").x)
