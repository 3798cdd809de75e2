"""A Poisson model of census cases that adjusts for each day's prevalence and for covariates.

A group's expected cases are its exposure, times its mean of the risk curves, times
exp(covariates @ coefficients), times a factor for its day. The day factors are conditioned out, so
only differences within a day give the curves their shape. Their height comes from one more term:
the unadjusted curves must predict the total number of cases.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from broadstreet_models.analysis.count_distribution import CountDistribution
from broadstreet_models.analysis.outcomes import MAX_PROBABILITY, MIN_PROBABILITY
from broadstreet_models.arrays import Bools, Floats, Ints
from broadstreet_models.rules import Curves

# The parameters: each curve's log scale and its rate, and then the covariates' coefficients.
ENCOUNTER_SCALE, ENCOUNTER_RATE, FRIEND_SCALE, FRIEND_RATE, FIRST_COVARIATE = range(5)

_STEP = 1e-6  # of the finite differences
_MAX_LOG_SCALES = 5.0, -0.7
_RIDGE = 1e-3  # keeps the information matrix invertible
# A flat friend curve is the same at any scale, so a weak prior keeps that scale finite.
_FRIEND_SCALE_PRIOR = np.log(Curves().friend_scale)
_FRIEND_SCALE_PRECISION = 2.0**-2


class Optimum(NamedTuple):
    parameters: Floats
    loss: float  # the negative log likelihood, up to a constant


def to_curves(parameters: Floats) -> Curves:
    log_scales = parameters[[ENCOUNTER_SCALE, FRIEND_SCALE]]
    encounter_scale, friend_scale = np.exp(np.minimum(log_scales, _MAX_LOG_SCALES)).tolist()
    rates = parameters[[ENCOUNTER_RATE, FRIEND_RATE]].tolist()
    return Curves(encounter_scale, rates[0], friend_scale, rates[1])


def differentiate_curves(
    parameters: Floats, slack_h: float, counts: CountDistribution, indexes: Ints
) -> tuple[Floats, Floats]:
    """Return each group's log probability, and a row of derivatives for each of `indexes`."""

    def compute_logs(point: Floats) -> Floats:
        probabilities = counts.compute_mean_probabilities(to_curves(point), slack_h)
        return np.log(probabilities.clip(MIN_PROBABILITY, MAX_PROBABILITY))

    logs, steps = compute_logs(parameters), _STEP * np.eye(len(parameters))[indexes]
    derivatives = [(compute_logs(parameters + step) - logs) / _STEP for step in steps]
    return logs, np.reshape(derivatives, (len(indexes), len(logs)))


@dataclass(frozen=True)
class Likelihood:
    """The arrays have a column for each census group. The groups are sorted by day."""

    slack_h: float
    days: Ints
    counts: CountDistribution
    covariates: Floats
    exposures: Floats  # person-days or posts; positive
    cases: Floats

    def maximize(self, start: Floats, is_free: Bools) -> Optimum:
        """Vary the parameters with `is_free`, from `start`."""
        # Steps are in standard errors, so BFGS starts with the right curvature.
        scaling = np.linalg.cholesky(self.compute_covariance(start, is_free)[is_free][:, is_free])

        def to_parameters(steps: Floats) -> Floats:
            parameters = start.copy()
            parameters[is_free] += scaling @ steps
            return parameters

        def compute_loss(steps: Floats) -> tuple[float, Floats]:
            terms = self._evaluate(to_parameters(steps), is_free)
            return terms.loss, terms.gradient @ scaling

        options = {"gtol": 1e-2, "maxiter": 100}
        result = minimize(compute_loss, np.zeros(len(scaling)), jac=True, options=options)
        return Optimum(to_parameters(result.x), float(result.fun))

    def compute_covariance(self, parameters: Floats, is_free: Bools) -> Floats:
        """Return the inverse of Fisher's information, with 0 for the fixed parameters."""
        terms, (starts, day_cases) = self._evaluate(parameters, is_free), self._sum_days()
        weighted = terms.derivatives * terms.fitted_cases
        day_sums = np.add.reduceat(weighted, starts, axis=1)
        information = weighted @ terms.derivatives.T
        ridge = _RIDGE + 1e-9 * information.diagonal()
        ridge[np.flatnonzero(is_free) == FRIEND_SCALE] += _FRIEND_SCALE_PRECISION
        information -= day_sums / np.maximum(day_cases, 1) @ day_sums.T
        information += np.outer(terms.total_derivatives, terms.total_derivatives) * day_cases.sum()
        covariance = np.zeros((len(is_free), len(is_free)))
        covariance[np.ix_(is_free, is_free)] = np.linalg.inv(information + np.diag(ridge))
        return covariance

    def _sum_days(self) -> tuple[Ints, Floats]:
        """Return the index of each day's first group, and each day's cases."""
        starts = np.flatnonzero(np.diff(self.days, prepend=-1))
        return starts, np.add.reduceat(self.cases, starts)

    def _evaluate(self, parameters: Floats, is_free: Bools) -> _Terms:
        curve_indexes = np.flatnonzero(is_free[:FIRST_COVARIATE])
        logs, slopes = differentiate_curves(parameters, self.slack_h, self.counts, curve_indexes)
        unadjusted = self.exposures * np.exp(logs)
        log_factors = (parameters[FIRST_COVARIATE:] @ self.covariates).clip(-50, 50)
        adjusted = unadjusted * np.exp(log_factors)
        starts, day_cases = self._sum_days()
        day_sizes = np.diff(starts, append=len(adjusted))
        shares = adjusted / np.repeat(np.add.reduceat(adjusted, starts), day_sizes)
        fitted_cases = shares * np.repeat(day_cases, day_sizes)

        derivatives = np.vstack([slopes, self.covariates[is_free[FIRST_COVARIATE:]]])
        total, case_count = unadjusted.sum(), day_cases.sum()
        total_derivatives = np.zeros(len(derivatives))
        total_derivatives[: len(slopes)] = slopes @ unadjusted / total
        deviation = parameters[FRIEND_SCALE] - _FRIEND_SCALE_PRIOR
        loss = total - case_count * np.log(total) - self.cases @ np.log(shares)
        loss += _FRIEND_SCALE_PRECISION * deviation**2 / 2
        gradient = derivatives @ (fitted_cases - self.cases)
        gradient += (total - case_count) * total_derivatives
        gradient[np.flatnonzero(is_free) == FRIEND_SCALE] += _FRIEND_SCALE_PRECISION * deviation
        return _Terms(float(loss), gradient, derivatives, total_derivatives, fitted_cases)


class _Terms(NamedTuple):
    """The derivatives are by the free parameters."""

    loss: float
    gradient: Floats
    derivatives: Floats  # of each group's log expected cases
    total_derivatives: Floats  # of the log of the total that the unadjusted curves predict
    fitted_cases: Floats
