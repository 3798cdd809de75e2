"""The test statistic: the likelihood ratio of a mixture over cylinders and relative risks.

Given each area's total, a cylinder with `observed` of its circle's `total` cases has the log
likelihood ratio `observed * log(risk) - total * log(1 + (risk - 1) * expected / total)` for the
relative risk `risk`. A cylinder's *term* is that of its best-fitting risk, plus the log of a prior
weight. The statistic sums the exponentials of the terms. Unlike their maximum, it gains from every
cylinder that partly fits an outbreak.
"""

from typing import NamedTuple

import numpy as np

from broadstreet_models.areas.counts import MIN_PEOPLE
from broadstreet_models.arrays import Floats
from broadstreet_models.clusters.statistic import divide_or_zero

RELATIVE_RISKS = np.array([2.0, 4, 12])

_RISK_WEIGHTS = np.array([0.15, 1, 0.15])
_RADIUS_WEIGHTS = np.array([0.15, 0.4, 1, 1, 0.6, 0.25])
_DURATION_WEIGHTS = np.array([0.3, 0.5, 1, 1, 1, 0.4, 0.25])
_MIN_RELATIVE_RISK = 1.5
_MIN_TERM = 3.0  # smaller terms are omitted, which saves most of the time


class Mixture(NamedTuple):
    offsets: Floats  # by cylinder and risk: the term at 0 cases
    min_counts: Floats  # by cylinder: the fewest cases with which its term is included


def build_mixture(expected: Floats, circle_totals: Floats) -> Mixture:
    """Build the mixture of cylinders with `expected` cases, of `circle_totals` in the window."""
    totals = circle_totals[..., None]
    shares = divide_or_zero(expected, totals)
    log_weights = np.log(np.outer(_RADIUS_WEIGHTS, _DURATION_WEIGHTS[: expected.shape[2]]))
    offsets = [
        log_weights + np.log(weight) - totals * np.log1p((risk - 1) * shares)
        for risk, weight in zip(RELATIVE_RISKS, _RISK_WEIGHTS, strict=True)
    ]
    min_counts = np.minimum.reduce(
        [(_MIN_TERM - offsets[index]) / np.log(risk) for index, risk in enumerate(RELATIVE_RISKS)]
    )
    min_counts = np.maximum(min_counts, np.maximum(MIN_PEOPLE, _MIN_RELATIVE_RISK * expected))
    return Mixture(np.stack(offsets, axis=-1), np.ceil(min_counts))


def compute_terms(mixture: Mixture, observed: Floats) -> Floats:
    """Return each cylinder's term, or -inf if it is omitted."""
    is_included, terms = observed >= mixture.min_counts, np.full(observed.shape, -np.inf)
    by_risk = observed[is_included, None] * np.log(RELATIVE_RISKS) + mixture.offsets[is_included]
    terms[is_included] = by_risk.max(axis=1)
    return terms
