"""Estimates with 95% confidence intervals."""

import math
from typing import NamedTuple

Z_95 = 1.959964  # standard errors on each side


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def estimate_proportion(successes: int, trials: int) -> Estimate:
    """Return `successes / trials` with Wilson's score interval. `trials` must be positive.

    >>> [round(end, 4) for end in estimate_proportion(0, 50)]
    [0.0, 0.0, 0.0713]
    """
    share, center = successes / trials, (successes + Z_95**2 / 2) / (trials + Z_95**2)
    margin = Z_95 * math.sqrt(successes * (1 - share) + Z_95**2 / 4) / (trials + Z_95**2)
    low, high = max(0.0, center - margin), min(1.0, center + margin)
    return Estimate(share, min(share, low), max(share, high))
