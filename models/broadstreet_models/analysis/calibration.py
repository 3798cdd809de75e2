"""Scores the deployment's forecast and fixed curves against the census."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from broadstreet_models.analysis.outcomes import compute_log_loss, compute_probabilities
from broadstreet_models.analysis.suppression import Bin, CensusBinner
from broadstreet_models.arrays import Floats, Records
from broadstreet_models.rules import Curves

_PROBABILITY_EDGES = np.concatenate([[0], np.geomspace(1e-4, 1, 25)[:-1].round(6)])


class ModelScore(NamedTuple):
    log_loss: float  # nats a person-day
    expected_cases: float
    running_loss: Floats  # `log_loss` up to the end of each period
    calibration: list[Bin]  # by predicted probability


def score_models(
    census: Records,
    curves_by_name: Mapping[str, Curves],
    slack_h: float,
    binner: CensusBinner,
    last_days: list[int],
) -> dict[str, ModelScore]:
    """Score each of `curves_by_name`, and under "learnt" the forecast, on a `census` sorted by day.

    `last_days` are the census days that end a period. A group that was stored with no forecast
    takes the last curves' probability.
    """
    counts = census["encounters"][:, 0], census["sick_friends"]
    predictions = {
        name: compute_probabilities(curves, slack_h, *counts)
        for name, curves in curves_by_name.items()
    }
    fallback = next(reversed(predictions.values()))
    predictions["learnt"] = np.where(census["forecast"] > 0, census["forecast"], fallback)
    sizes, last_rows = census["people"], np.searchsorted(census["day"], last_days, "right") - 1

    def score_model(probabilities: Floats) -> ModelScore:
        losses = compute_log_loss(probabilities, census["fell_sick"], sizes)
        running_loss = np.cumsum(losses) / np.cumsum(sizes)
        bins = binner.group_by_value(probabilities, _PROBABILITY_EDGES)
        expected_cases = float(probabilities @ sizes)
        return ModelScore(float(running_loss[-1]), expected_cases, running_loss[last_rows], bins)

    return {name: score_model(probabilities) for name, probabilities in predictions.items()}
