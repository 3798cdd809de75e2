"""A linear SVM that optimizes the area under the ROC curve, by learning from pairs of posts.

The area is the share of (sick, other) pairs that are ranked correctly (Joachims, ICML 2005). This
minimizes a squared hinge loss over all pairs, in O(n log n) by sorting.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.optimize import minimize

from broadstreet_models.arrays import Floats, Ints


def fit_ranking(
    matrix: Any, grades: Ints, weights: Floats, costs: Mapping[tuple[int, int], float]
) -> Floats:
    """Return coefficients for the sparse `matrix` that rank higher `grades` above lower by 1.

    `costs` gives the loss factor for each (higher, lower) pair of grades. A pair of rows has the
    product of their `weights`. The regularizer is half the squared norm of the result.
    """
    groups = [
        (np.flatnonzero(grades == higher), np.flatnonzero(grades == lower), cost)
        for (higher, lower), cost in costs.items()
        if higher in grades and lower in grades
    ]

    def compute_objective(vector: Floats) -> tuple[float, Floats]:
        scores, loss, gradient = matrix @ vector, vector @ vector / 2, np.zeros(len(grades))
        for high, low, cost in groups:
            squares, gaps = _sum_margin_violations(scores[high] - 1, scores[low], weights[low])
            _, excesses = _sum_margin_violations(-scores[low], 1 - scores[high], weights[high])
            loss += cost * squares @ weights[high]
            gradient[high] -= 2 * cost * gaps * weights[high]
            gradient[low] += 2 * cost * excesses * weights[low]
        return float(loss), vector + gradient @ matrix

    options = {"maxiter": 200, "maxcor": 6, "ftol": 1e-6}
    start = np.zeros(matrix.shape[1])
    solution: Floats = minimize(
        compute_objective, start, jac=True, method="L-BFGS-B", options=options
    ).x
    return solution


def _sum_margin_violations(
    points: Floats, opponents: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Return each point's weighted sums of squared gaps, and of gaps, to higher `opponents`."""
    order = np.argsort(opponents)
    opponents, weights = opponents[order], weights[order]
    above = len(opponents) - np.searchsorted(opponents, points, "right")
    count, total, squares = (
        np.append(0, np.cumsum((weights * opponents**power)[::-1]))[above] for power in range(3)
    )
    return squares - 2 * points * total + count * points**2, total - count * points
