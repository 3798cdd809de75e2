"""The stored form of a forecast that awaits its outcome."""

import numpy as np

from broadstreet_models.forecast.features import FEATURE_COUNT

PREDICTION = np.dtype(
    [
        ("digest", "<i8"),
        ("forecast", "<f4"),  # a mixture of the next two probabilities
        ("learner", "<f4"),
        ("curves", "<f4"),
        ("features", "i1", FEATURE_COUNT),
    ]
)
