"""The risk curves and the log loss, for whole columns."""

import numba
import numpy as np
from numpy.typing import ArrayLike

from broadstreet_models import risk
from broadstreet_models.arrays import Floats
from broadstreet_models.jit import kernel
from broadstreet_models.rules import Curves

MIN_PROBABILITY = 1e-9
MAX_PROBABILITY = 0.999
"""The curves reach 1, where one user who stays well would give an infinite loss."""

_compute_probability = numba.njit(risk.compute_probability)


def compute_probabilities(
    curves: Curves, slack_h: float, encounters: ArrayLike, sick_friends: ArrayLike
) -> Floats:
    """Return `risk.compute_probability` for each pair of counts, which may be fractional."""
    counts = np.array([encounters, sick_friends], np.float64)
    return _apply_curves(Curves(*map(float, curves)), float(slack_h), counts)


def compute_log_loss(probabilities: ArrayLike, cases: ArrayLike, sizes: ArrayLike) -> Floats:
    """Return the loss, in nats, of each group of `sizes` users of whom `cases` fell sick."""
    clipped = np.asarray(probabilities, np.float64).clip(MIN_PROBABILITY, MAX_PROBABILITY)
    non_cases = np.subtract(sizes, cases, dtype=np.float64)
    return np.asarray(-np.log(clipped) * cases - np.log1p(-clipped) * non_cases)


@kernel
def _apply_curves(curves: Curves, slack_h: float, counts: Floats) -> Floats:
    probabilities = np.empty(counts.shape[1])
    for row in range(len(probabilities)):
        probabilities[row] = _compute_probability(counts[0, row], counts[1, row], slack_h, curves)
    return probabilities
