"""The distribution of the two counts within each census group, from their means and deviations.

The curves are convex, so their value at a group's mean counts understates its mean probability.
"""

from typing import NamedTuple, Self

import numpy as np

from broadstreet_models.analysis.outcomes import compute_probabilities
from broadstreet_models.arrays import Floats, Ints
from broadstreet_models.rules import Curves


class CountDistribution(NamedTuple):
    """Up to four weighted points for each group, at which the curves are evaluated."""

    group_index: Ints
    counts: Floats  # a row of encounters and a row of sick friends
    weights: Floats  # these sum to 1 in each group

    @classmethod
    def from_moments(cls, means: Floats, deviations: Floats) -> Self:
        """Both arguments have a row for each count, and a column for each group.

        A count takes the values `mean * k` and `mean / k`, with the `k` and the weights that give
        its mean and standard deviation. That is positive and right-skewed, as counts are.

        >>> points = CountDistribution.from_moments(np.array([[4.0], [1]]), np.array([[6.0], [0]]))
        >>> points.counts.tolist(), points.weights.tolist()
        ([[16.0, 1.0], [1.0, 1.0]], [0.2, 0.8])
        """
        group_index, counts, weights = np.arange(means.shape[1]), means, np.ones(means.shape[1])
        half_squares = (deviations / np.maximum(means, 1e-9)) ** 2 / 2
        for row, factors in enumerate(
            1 + half_squares + np.sqrt(half_squares * (2 + half_squares))
        ):
            k = factors[group_index]
            is_split, upper, lower = k > 1, counts.copy(), counts.copy()
            upper[row] *= k
            lower[row] /= k
            upper_weights = np.where(is_split, weights / (1 + k), weights)
            group_index = np.concatenate([group_index, group_index[is_split]])
            counts = np.hstack([upper, lower[:, is_split]])
            weights = np.concatenate([upper_weights, (weights - upper_weights)[is_split]])
        return cls(group_index, counts, weights)

    def compute_mean_probabilities(self, curves: Curves, slack_h: float) -> Floats:
        """Return the mean of the curves' probability in each group."""
        probabilities = compute_probabilities(curves, slack_h, *self.counts)
        return np.bincount(self.group_index, self.weights * probabilities).astype(np.float64)
