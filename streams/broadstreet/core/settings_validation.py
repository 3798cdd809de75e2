"""Checks that involve more than one setting, or variables that are not settings."""

import re
from bisect import bisect_left
from collections.abc import Collection, Mapping
from difflib import SequenceMatcher
from functools import partial

from broadstreet.core.errors import UserError
from broadstreet_models.risk import compute_probability
from broadstreet_models.rules import Curves

PREFIX = "BROADSTREET_"

# Kubernetes and Docker links inject these for each service, such as `broadstreet-redis`.
_SERVICE_LINK = re.compile(r"_(SERVICE_(HOST|PORT\w*)|PORT(_\d+_\w+)?)$")
_VALUE_KIND_SUFFIX = re.compile(r"_(FILE|PATH|URL|URI|HOST|SERVERS|BROKERS|BOOTSTRAP_SERVERS)$")
_MIN_SIMILARITY = 0.8
_MAX_ENCOUNTERS, _MAX_SICK_FRIENDS = 1_000_000, 1000


def check_variable_names(environment: Mapping[str, str], names: Collection[str]) -> None:
    """Raise `UserError` if `environment` misspells one of the setting `names` and leaves it unset.

    Other variables with the prefix are ignored. The message contains no value.
    """
    for variable in environment:
        intended = _find_intended_name(variable, names) if environment[variable] else None
        if intended and not environment.get(PREFIX + intended):
            raise UserError(
                f"{variable} is not a setting; rename it to {PREFIX}{intended}, or unset it"
            )


def check_levels_reachable(curves: Curves, slack_hours: float) -> None:
    """Raise `UserError` unless each level results from some encounter and sick-friend counts.

    `slack_hours` is the narrowest slack, which divides `curves.encounter_scale`.
    """
    get_probability = partial(compute_probability, slack_h=slack_hours, curves=curves)
    lowest = min(get_probability(1, 0), get_probability(0, 1))
    highest = get_probability(_MAX_ENCOUNTERS, _MAX_SICK_FRIENDS)
    elevated, high = f"{PREFIX}ELEVATED={curves.elevated:g}", f"{PREFIX}HIGH={curves.high:g}"
    if lowest >= curves.elevated:
        level = "exposed"
        cause = f"the lowest probability of an exposure, {lowest:.4g}, is not below {elevated}"
    elif highest < curves.high:
        level, cause = "high", f"the highest probability, {highest:.4g}, is below {high}"
    elif not _is_elevated_reachable(curves, slack_hours):
        level, cause = "elevated", f"no counts give a probability from {elevated} to below {high}"
    else:
        return
    coefficients = (
        f"{name.upper()}={value:g}"
        for name, value in curves._asdict().items()
        if name not in ("elevated", "high")
    )
    raise UserError(
        f"the level `{level}` is unreachable: {cause}. Change the threshold or the curves "
        f"(first of {PREFIX}SLACK_HOURS={slack_hours:g}, {', '.join(coefficients)})"
    )


def _is_elevated_reachable(curves: Curves, slack_hours: float) -> bool:
    for sick_friends in range(_MAX_SICK_FRIENDS + 1):
        get_probability = partial(
            compute_probability, sick_friends=sick_friends, slack_h=slack_hours, curves=curves
        )
        counts = range(0 if sick_friends else 1, _MAX_ENCOUNTERS + 1)
        index = bisect_left(counts, curves.elevated, key=get_probability)
        if index < len(counts) and get_probability(counts[index]) < curves.high:
            return True
    return False


def _find_intended_name(variable: str, names: Collection[str]) -> str | None:
    """Return the member of `names` that `variable` spells or nearly spells, if there is one."""
    spelling = variable.upper()
    if _SERVICE_LINK.search(spelling):
        return None
    if prefixed := re.match(r"BROAD[-_]?STREET[-_]*(.+)", spelling):
        return _find_similar_name(prefixed[1].replace("-", "_"), names)
    prefix, _, name = spelling.partition("_")
    return name if name in names and _get_similarity(prefix, PREFIX) >= _MIN_SIMILARITY else None


def _find_similar_name(spelling: str, names: Collection[str]) -> str | None:
    for candidate in (spelling, _VALUE_KIND_SUFFIX.sub("", spelling)):
        if candidate in names:
            return candidate
    closest = max(names, key=partial(_get_similarity, spelling))
    if _get_similarity(spelling, closest) >= _MIN_SIMILARITY:
        return closest
    # A truncated name, such as AGGREGATE for AGGREGATE_ONLY.
    return next((name for name in names if name.startswith(f"{spelling}_")), None)


def _get_similarity(first: str, second: str) -> float:
    return SequenceMatcher(None, first.replace("_", ""), second.replace("_", "")).ratio()
