"""The records of the output topics. `event_encoder` writes risk events and alerts by column."""

from typing import Annotated

import msgspec

from broadstreet_models.risk import compute_probability
from broadstreet_models.rules import HOUR_S, Curves, Rules

SCHEMA_VERSION = 1


class RiskEvent(msgspec.Struct, gc=False, kw_only=True):
    """A user's risk. An alert has `kind` in addition. docs/rules.md defines the fields."""

    schema: int = SCHEMA_VERSION
    id: str | None
    user: str
    as_of: str | None
    level: str
    probability: float | None
    encounters: dict[str, int]  # by `format_slacks`
    sick_friends: int
    sick_friends_unmet: int


class Rejection(msgspec.Struct, gc=False, kw_only=True):
    """A rejected record's origin and the reason, with none of its content."""

    schema: int = SCHEMA_VERSION
    reason: str
    detail: str
    topic: str
    partition: int
    offset: int


class Erasure(msgspec.Struct, gc=False, kw_only=True):
    """A record of the `erasures` topic. `digest` is that of the forgotten user's stored id."""

    schema: int = SCHEMA_VERSION
    digest: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{16}\Z")]
    key_fingerprint: str | None  # of the workers' secret key; None if no worker had started


def format_slacks(rules: Rules) -> list[str]:
    """Return the keys of `RiskEvent.encounters` under `rules`, such as `1h`."""
    return [f"{slack_s / HOUR_S:g}h" for slack_s in rules.slacks_s]


def compute_event_probability(
    rules: Rules, curves: Curves, encounters: int, sick_friends: int
) -> float:
    """Return `RiskEvent.probability` for `encounters` in the narrowest slack and `sick_friends`."""
    slack_hours = rules.slacks_s[0] / HOUR_S
    return round(compute_probability(encounters, sick_friends, slack_hours, curves), 6)
