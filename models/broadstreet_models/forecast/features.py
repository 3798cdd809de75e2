"""The forecast's features, and the prior on their weights."""

import numpy as np
from numpy.typing import NDArray

from broadstreet_models import grid
from broadstreet_models.arrays import Floats, Ints, Records
from broadstreet_models.forecast.contacts import (
    CHANNEL_COUNT,
    DAILY_PER_HEAD,
    HOURLY_PER_HEAD,
    Doses,
)
from broadstreet_models.forecast.history import NEVER_REPORTED, TOTAL_DECAY, decode_doses
from broadstreet_models.interner import factorize_keys

type Features = NDArray[np.int8]
"""A row for each user, in multiples of FEATURE_STEP."""

FEATURE_STEP = 1 / 16

# Each feature's name, column count, and the prior mean and standard deviation of its weights.
_FEATURES = (
    ("recent_contacts", 2 * CHANNEL_COUNT, 0.0, 0.1),
    ("older_contacts", 2 * CHANNEL_COUNT, 0.0, 0.1),
    ("friend_reports", 4, 0.0, 0.2),
    ("contact_total", 1, 0.2, 0.2),
    ("friend_total", 1, 0.2, 0.2),
    ("total_exposure", 1, 0.2, 0.2),
    ("neighbours_exposure", 1, 0.0, 0.15),
    ("local_trend", 1, 0.0, 0.2),
    ("curves_log_odds", 1, 0.1, 0.3),
    ("own_reports", 3, 0.0, 1.5),
    ("report_ratio", 1, 0.0, 0.5),
    ("posting_volume", 3, 0.0, 0.3),
)
_NAMES, _WIDTHS, _MEANS, _DEVIATIONS = zip(*_FEATURES, strict=True)
FEATURE_COUNT: int = sum(_WIDTHS)
PRIOR_WEIGHTS: Floats = np.repeat(_MEANS, _WIDTHS)
PRIOR_PRECISION: Floats = np.diag(np.repeat(_DEVIATIONS, _WIDTHS) ** -2.0)

_PER_HEAD_CHANNELS = [HOURLY_PER_HEAD, DAILY_PER_HEAD]
_PER_HEAD_SCALE = 3  # brings doses that are divided by the crowd size to the scale of the others
_SLOW_DOSE_SCALE = 0.3
_AREA_CELLS = 10  # the side of the square in which the local trend is measured
_TREND_DAYS = 5
_BASE_LOG_ODDS = -4.5  # the paper's curves with no exposure


def compute_features(
    rows: Records, history: Records, doses: Doses, probabilities: Floats, report_ratios: Floats
) -> Features:
    """Return FEATURE_COUNT columns for the users of a whole day's USER_DAY `rows`.

    The other arguments have a value for each user: their updated HISTORY, the result of
    `sum_doses`, the curves' probability and the result of `compute_report_ratios`.
    """
    user_count = max(len(rows), 1)
    recent, older = doses[0] + doses[1], decode_doses(history)
    older[1] *= _SLOW_DOSE_SCALE
    recent[:, _PER_HEAD_CHANNELS] *= _PER_HEAD_SCALE
    older[:, _PER_HEAD_CHANNELS] *= _PER_HEAD_SCALE
    lags = rows["friend_reports"].T.astype(np.float32, order="C")
    friends = np.array([lags[0] + lags[1], lags[2] + lags[3], *older[:, -1]])
    contact_total = sum(each[n] for each in (*recent, older[0]) for n in _PER_HEAD_CHANNELS)
    friend_total = friends[:3].sum(axis=0)
    exposure = np.log1p(contact_total + friend_total)

    last_report_day, main_cell = history["last_report_day"].copy(), rows["main_cell"].copy()
    # The cap keeps the exponentials out of the subnormal range, which is slow.
    report_age = np.minimum(history["day"] - last_report_day, 200).astype(np.float32)
    recency = np.exp(-report_age / _TREND_DAYS)
    row, column = grid.unpack_cells(main_cell)
    area = grid.pack_cells(row // _AREA_CELLS, column // _AREA_CELLS)
    mean_recency = recency.sum() / user_count + 1e-9
    visit_rate = history["visit_total"] * (1 - TOTAL_DECAY) * 4
    clipped = probabilities.clip(1e-6, 0.5).astype(np.float32)

    columns = {
        "recent_contacts": np.log1p(recent),
        "older_contacts": np.log1p(older[:, :-1]),
        "friend_reports": np.log1p(friends),
        "contact_total": np.log1p(contact_total),
        "friend_total": np.log1p(friend_total),
        "total_exposure": exposure,
        "neighbours_exposure": _average_over_others(main_cell, exposure, 1),
        "local_trend": np.log(
            (_average_over_others(area, recency, 2 / mean_recency) + 1e-9) / mean_recency
        ),
        "curves_log_odds": np.log(clipped / (1 - clipped)) - _BASE_LOG_ODDS,
        "own_reports": np.array(
            [last_report_day != NEVER_REPORTED, np.exp(-report_age / 30), recency]
        ),
        "report_ratio": np.log(report_ratios, dtype=np.float32),
        "posting_volume": np.log1p(np.array([*rows["visit_counts"].T, visit_rate], np.float32)),
    }
    features = np.empty((FEATURE_COUNT, len(rows)), np.int8)
    for name, part in zip(_NAMES, np.split(features, np.cumsum(_WIDTHS)[:-1]), strict=True):
        steps = columns.pop(name).reshape(part.shape) * (1 / FEATURE_STEP)
        part[:] = np.rint(steps.clip(-127, 127, out=steps), out=steps)
    return features.T


def _average_over_others(keys: Ints, values: Doses, prior_weight: float) -> Floats:
    """Return the mean of `values` over the other rows with the same one of `keys`.

    The mean is shrunk towards that of all rows, which counts as `prior_weight` members.
    """
    group = factorize_keys(keys)
    totals = np.maximum(np.bincount(group, values)[group] - values, 0)
    prior_total = prior_weight * values.sum() / max(len(values), 1)
    return np.asarray((totals + prior_total) / (np.bincount(group)[group] - 1 + prior_weight))
