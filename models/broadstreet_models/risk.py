"""The risk formula, and the risk levels."""

import math

from broadstreet_models.rules import Curves

LEVELS = ("none", "exposed", "elevated", "high", "sick")
NONE, EXPOSED, ELEVATED, HIGH, SICK = range(len(LEVELS))


def compute_probability(
    encounters: int, sick_friends: int, slack_h: float, curves: Curves
) -> float:
    """Return the probability of being sick tomorrow. `encounters` are within `slack_h` hours.

    >>> round(compute_probability(8, 5, 1, Curves()), 6)
    0.037444
    """
    # Exponents are capped so that large counts cannot overflow.
    from_encounters = (
        curves.encounter_scale / slack_h * math.exp(min(curves.encounter_rate * encounters, 99))
    )
    from_friends = curves.friend_scale * math.exp(min(curves.friend_rate * sick_friends, 99))
    return 1 - (1 - min(1.0, from_encounters)) * (1 - min(1.0, from_friends)) / (
        1 - curves.friend_scale
    )
