"""Fits both of the paper's curves at once, and compares each with the paper's.

Users with many encounters tend to have sick friends too, so one curve fitted alone would be
credited with the other's effect. docs/report.md describes the adjustments and the verdicts.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import chi2

from broadstreet_models.analysis.confidence_intervals import Z_95, Estimate
from broadstreet_models.analysis.count_distribution import CountDistribution
from broadstreet_models.analysis.likelihood import (
    ENCOUNTER_RATE,
    ENCOUNTER_SCALE,
    FIRST_COVARIATE,
    FRIEND_RATE,
    FRIEND_SCALE,
    Likelihood,
    Optimum,
    differentiate_curves,
    to_curves,
)
from broadstreet_models.arrays import Bools, Floats, Ints, Records
from broadstreet_models.rules import Curves

MIN_CASES = 50  # in all, and as many non-cases
MIN_EXPOSED_CASES = 20  # with a count above 0, for that count's curve
SIGNIFICANCE = 0.005
TOLERANCE = 0.15  # the relative difference from the paper's value that still `holds`

_INCONCLUSIVE_P_VALUE = 0.05  # from SIGNIFICANCE up to this, an effect is not ruled out
_MAX_SCALE_ERROR = 1.0  # of the log friend scale; above it, that scale is held at the paper's
_OUTLIER_FACTOR, _MIN_OUTLIER_COUNT = 4, 20
_ENCOUNTER_CURVE, _FRIEND_CURVE = [ENCOUNTER_SCALE, ENCOUNTER_RATE], [FRIEND_SCALE, FRIEND_RATE]

type Verdict = Literal["holds", "differs", "no_effect", "insufficient_data"]


class Effect(NamedTuple):
    """One curve, `scale * exp(rate * count)`. The encounter scale is that of a 1-hour slack."""

    scale: Estimate
    rate: Estimate
    p_value: float  # against a flat curve: the larger of the tests per person-day and per post
    verdict: Verdict
    is_scale_held: bool  # at the paper's value, because the data do not determine it

    @property
    def direction(self) -> Literal["raises", "lowers", "none"]:
        if self.p_value >= SIGNIFICANCE:
            return "none"
        return "raises" if self.rate.value > 0 else "lowers"


class Fit(NamedTuple):
    """An effect is None if too few exposed users fell sick. Its curve is then flat."""

    encounters: Effect | None
    sick_friends: Effect | None
    slack_h: float
    parameters: Floats
    covariance: Floats

    def get_adoptable_fields(self) -> dict[str, float]:
        """Return the fields of `Curves` for each count that was found to raise the risk."""
        return {
            f"{prefix}_{name}": estimate.value
            for prefix, effect in (("encounter", self.encounters), ("friend", self.sick_friends))
            if effect and effect.direction == "raises"
            for name, estimate in (("scale", effect.scale), ("rate", effect.rate))
        }

    def compute_band(self, encounters: Ints, sick_friends: Ints) -> tuple[Floats, Floats, Floats]:
        """Return the fitted probability at each pair of counts, and its interval's two ends."""
        counts, indexes = np.array([encounters, sick_friends], float), np.arange(FIRST_COVARIATE)
        points = CountDistribution.from_moments(counts, np.zeros_like(counts))
        logs, slopes = differentiate_curves(self.parameters, self.slack_h, points, indexes)
        covariance = self.covariance[np.ix_(indexes, indexes)]
        margin = Z_95 * np.sqrt(np.einsum("ji,jk,ki->i", slopes, covariance, slopes).clip(0))
        return np.exp(logs), np.exp(logs - margin), np.exp(np.minimum(logs + margin, 0))


def fit_curves(census: Records, slack_index: int, slack_h: float) -> Fit | None:
    """Fit a `census` that is sorted by day, with the encounters of its slack `slack_index`.

    Returns None if there are too few cases for either curve. Groups that version 0.1.0 stored
    lack the covariates, and are left out.
    """
    census = census[census["report_ratio"] > 0]
    census = census[~_is_outlier(census["encounters"][:, slack_index], census["people"])]
    counts = np.array([census["encounters"][:, slack_index], census["sick_friends"]], np.float64)
    has_encounters, has_friends = (_has_enough_cases(census, each) for each in counts)
    if not (has_encounters or has_friends):
        return None
    covariates = np.log([1 + census["post_count"], census["report_ratio"]], dtype=np.float64)
    sizes, cases = (census[name].astype(np.float64) for name in ("people", "fell_sick"))
    deviations = census["encounter_deviations"][:, slack_index], census["sick_friend_deviation"]
    points = CountDistribution.from_moments(counts, np.array(deviations, np.float64))
    likelihood = Likelihood(slack_h, census["day"], points, covariates, sizes, cases)

    is_free = np.array([True, has_encounters, has_friends, has_friends, True, True])
    paper = _to_parameters(Curves())
    flat = _to_parameters(Curves(slack_h * cases.sum() / sizes.sum(), 0, friend_rate=0))
    # The cap on probabilities makes plateaus, so the search starts from a gentle slope.
    start = flat.copy()
    start[[ENCOUNTER_RATE, FRIEND_RATE]] = 0.1 * paper[ENCOUNTER_RATE] / slack_h, 0.2
    best = likelihood.maximize(np.where(is_free, start, flat), is_free)

    def test_against(reference: Floats, indexes: list[int]) -> float:
        """Return the likelihood-ratio test's p-value for `reference`'s values at `indexes`."""
        is_fixed = np.isin(np.arange(len(is_free)), indexes) & is_free
        if not is_fixed.any():
            return 1.0
        nested_start = np.where(is_fixed, reference, best.parameters)
        nested = likelihood.maximize(nested_start, is_free & ~is_fixed)
        return float(chi2.sf(2 * (nested.loss - best.loss), is_fixed.sum()))

    flat_p_values = test_against(flat, [ENCOUNTER_RATE]), test_against(flat, _FRIEND_CURVE)
    paper_p_values = test_against(paper, _ENCOUNTER_CURVE), test_against(paper, _FRIEND_CURVE)
    if has_friends and not _is_friend_scale_determined(likelihood, best, is_free, flat_p_values[1]):
        is_free[FRIEND_SCALE] = False
        best = likelihood.maximize(np.where(is_free, start, flat), is_free)
    covariance = likelihood.compute_covariance(best.parameters, is_free)
    per_post_z_scores = _compute_per_post_z_scores(likelihood, counts, census["posts_at_risk"])

    def build_effect(curve: int, indexes: list[int]) -> Effect:
        values, margins = best.parameters[indexes], Z_95 * np.sqrt(covariance.diagonal()[indexes])
        log_scale, rate = np.column_stack([values, values - margins, values + margins]).tolist()
        agreeing_z_score = max(0, per_post_z_scores[curve] * np.sign(values[1]))
        p_value = max(flat_p_values[curve], float(chi2.sf(agreeing_z_score**2, 1)))
        effect = Effect(
            Estimate(*(math.exp(min(end, 0)) for end in log_scale)),
            Estimate(*rate),
            p_value,
            "no_effect",
            not is_free[indexes[0]],
        )
        verdict = _decide_verdict(effect, paper[indexes], paper_p_values[curve])
        return effect._replace(verdict=verdict)

    return Fit(
        build_effect(0, _ENCOUNTER_CURVE) if has_encounters else None,
        build_effect(1, _FRIEND_CURVE) if has_friends else None,
        slack_h,
        best.parameters,
        covariance,
    )


def _to_parameters(curves: Curves) -> Floats:
    encounter_scale, friend_scale = np.log([curves.encounter_scale, curves.friend_scale])
    return np.array(
        [encounter_scale, curves.encounter_rate, friend_scale, curves.friend_rate, 0, 0]
    )


def _is_outlier(encounters: Floats, sizes: Ints) -> Bools:
    """Return which groups have far more `encounters` than 99% of person-days, as robots do."""
    if not len(encounters):
        return np.zeros(0, np.bool_)
    percentile = np.quantile(encounters, 0.99, weights=sizes, method="inverted_cdf")
    return np.asarray(encounters > _OUTLIER_FACTOR * max(percentile, _MIN_OUTLIER_COUNT))


def _has_enough_cases(census: Records, counts: Floats) -> bool:
    case_count = census["fell_sick"].sum()
    if min(case_count, census["people"].sum() - case_count) < MIN_CASES:
        return False
    return bool(np.ptp(counts) and census["fell_sick"][counts >= 0.5].sum() >= MIN_EXPOSED_CASES)


def _is_friend_scale_determined(
    likelihood: Likelihood, best: Optimum, is_free: Bools, p_value: float
) -> bool:
    variance = likelihood.compute_covariance(best.parameters, is_free)[FRIEND_SCALE, FRIEND_SCALE]
    return p_value < SIGNIFICANCE and variance <= _MAX_SCALE_ERROR**2


def _compute_per_post_z_scores(
    likelihood: Likelihood, counts: Floats, posts_at_risk: Ints
) -> Floats:
    """Return Wald's z for each count's effect on the probability that a single post is sick.

    A user who posts more has more of every count, and more opportunities to report. If every post
    is equally likely to be sick, this test finds no effect, however posting varies.
    """
    rows = posts_at_risk > 0
    per_post = Likelihood(
        likelihood.slack_h,
        days=likelihood.days[rows],
        counts=CountDistribution.from_moments(*np.zeros((2, 2, rows.sum()))),
        covariates=np.vstack([np.log1p(counts), likelihood.covariates])[:, rows],
        exposures=posts_at_risk[rows].astype(np.float64),
        cases=likelihood.cases[rows],
    )
    start = np.append(_to_parameters(Curves(encounter_rate=0, friend_rate=0)), [0, 0])
    is_free = np.arange(len(start)) >= FIRST_COVARIATE
    parameters = per_post.maximize(start, is_free).parameters
    variances = per_post.compute_covariance(parameters, is_free).diagonal()
    return np.asarray(parameters[is_free] / np.sqrt(variances[is_free]))[:2]


def _decide_verdict(effect: Effect, paper: Floats, paper_p_value: float) -> Verdict:
    """`paper` is the paper's log scale and rate, and `paper_p_value` that of a test of both."""
    paper_scale, paper_rate = to_curves(np.tile(paper, 2))[:2]
    is_precise = effect.rate.high - effect.rate.low < 2 * paper_rate
    if effect.direction == "none":
        allows_both = effect.rate.low <= 0 and paper_rate <= effect.rate.high
        is_inconclusive = allows_both or effect.p_value < _INCONCLUSIVE_P_VALUE
        return "insufficient_data" if is_inconclusive else "no_effect"
    ratios = effect.scale.value / paper_scale, effect.rate.value / paper_rate
    if paper_p_value < SIGNIFICANCE and max(abs(ratio - 1) for ratio in ratios) > TOLERANCE:
        return "differs"
    return "holds" if is_precise else "insufficient_data"
