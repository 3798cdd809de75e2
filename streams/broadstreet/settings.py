"""Every setting, read from `BROADSTREET_*` environment variables. See docs/settings.md."""

import math
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec import Meta

from broadstreet.core.errors import UserError
from broadstreet.core.settings_validation import (
    PREFIX,
    check_levels_reachable,
    check_variable_names,
)
from broadstreet_models.risk import LEVELS
from broadstreet_models.rules import DAY_S, HOUR_S, Curves, Rules

_RULES, _CURVES = Rules(), Curves()

Positive = Annotated[float, Meta(gt=0, le=1e6)]
Probability = Annotated[float, Meta(gt=0, lt=1)]
Rate = Annotated[float, Meta(ge=0, le=100)]
Hours = Annotated[float, Meta(ge=0.5, le=30 * 24)]


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    # Servers
    kafka: str = "127.0.0.1:9092"
    redis: str = "redis://127.0.0.1:6379"
    prefix: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}\Z")] = "broadstreet"
    partitions: Annotated[int, Meta(ge=1, le=1024)] = 32
    kafka_tls: bool = False
    kafka_ca_file: str | None = None
    kafka_cert_file: str | None = None
    kafka_key_file: str | None = None
    kafka_sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    kafka_username: str | None = None
    kafka_password: str | None = None
    redis_ca_file: str | None = None
    redis_password: str | None = None
    session_seconds: Annotated[float, Meta(ge=1, le=300)] = 10

    # Rules
    cell_m: Annotated[float, Meta(ge=1, le=100_000)] = _RULES.cell_m
    slack_hours: tuple[Hours, Hours, Hours] = (1, 4, 12)
    sick_hours: Hours = _RULES.sick_s / HOUR_S
    window_hours: Hours = _RULES.window_s / HOUR_S
    encounter_scale: Probability = _CURVES.encounter_scale
    encounter_rate: Rate = _CURVES.encounter_rate
    friend_scale: Probability = _CURVES.friend_scale
    friend_rate: Rate = _CURVES.friend_rate
    elevated: Probability = _CURVES.elevated
    high: Probability = _CURVES.high
    alert_level: Literal["exposed", "elevated", "high"] = "exposed"
    local_km: Positive = 50
    model: str | None = None

    # The stream clock
    late_hours: Hours = 24
    gap_days: Positive = 30
    skew_minutes: Positive = 5
    idle_seconds: Annotated[float, Meta(ge=0, le=3600)] = 2

    # Privacy
    secret_key: Annotated[str, Meta(min_length=16)] | None = None
    cohort: str | None = None
    ignore_points: str | None = None
    aggregate_only: bool = False
    retention_days: Positive = 14
    trace_days: Annotated[float, Meta(ge=0, le=365)] = 7
    home_days: Positive = 60
    history_days: Positive = 800

    # Areas
    areas: str | None = None
    area_name: str | None = None
    area_m: Annotated[float, Meta(ge=250, le=1e6)] = 1000
    timezone: str = "UTC"
    notify: str | None = None

    # The page, probes and logs
    http: str = "127.0.0.1:6066"
    token: Annotated[str, Meta(min_length=16)] | None = None
    tiles: str | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    def __post_init__(self) -> None:
        if sorted(set(self.slack_hours)) != list(self.slack_hours):
            slacks = ",".join(f"{hours:g}" for hours in self.slack_hours)
            raise UserError(f"{PREFIX}SLACK_HOURS={slacks} must be increasing, as in 1,4,12")
        check_levels_reachable(self.curves, self.slack_hours[0])
        self._check_retention()
        try:
            ZoneInfo(self.timezone)
        except ZoneInfoNotFoundError, ValueError, OSError:
            raise UserError(
                f"{PREFIX}TIMEZONE={self.timezone} is not an IANA zone such as America/New_York"
            ) from None

    def __repr__(self) -> str:
        """Omit the values, since several are secrets."""
        return "Settings(...)"

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> Self:
        """Read the settings from `environment`. An empty variable counts as unset."""
        check_variable_names(environment, [name.upper() for name in cls.__struct_fields__])
        values: dict[str, Any] = {}
        for field in msgspec.structs.fields(cls):
            variable = PREFIX + field.name.upper()
            if text := environment.get(variable):
                value = text.replace(" ", "").split(",") if field.name == "slack_hours" else text
                try:
                    values[field.name] = msgspec.convert(value, field.type, strict=False)
                except msgspec.ValidationError as error:
                    raise UserError(f"{variable} is not valid: {error}") from None
        return cls(**values)

    def replace(self, **changes: object) -> Self:
        """Return a copy with `changes` applied."""
        return msgspec.structs.replace(self, **changes)

    def topic(self, name: str) -> str:
        """Return the full name of the topic `name`."""
        return f"{self.prefix}.{name}"

    @property
    def redis_urls(self) -> list[str]:
        """The URLs in `redis`. A comma inside a password does not separate two."""
        return re.split(r"\s*,\s*(?=rediss?://)", self.redis)

    @property
    def rules(self) -> Rules:
        narrow, middle, wide = (round(hours * HOUR_S) for hours in self.slack_hours)
        sick_s, window_s = round(self.sick_hours * HOUR_S), round(self.window_hours * HOUR_S)
        alert_level = LEVELS.index(self.alert_level)
        return Rules(float(self.cell_m), (narrow, middle, wide), sick_s, window_s, alert_level)

    @property
    def curves(self) -> Curves:
        return Curves(*(float(getattr(self, name)) for name in Curves._fields))

    @property
    def retention_s(self) -> int:
        """The wall time after which Kafka and Redis delete personal data."""
        return round(self.retention_days * DAY_S)

    @property
    def trace_s(self) -> int:
        """The stream time over which `trace` looks back. It is at most `retention_s`."""
        return min(round(self.trace_days * DAY_S), self.retention_s)

    @property
    def visit_history_s(self) -> int:
        """The stream time for which Redis keeps a visit."""
        return max(self.rules.visit_retention_s, self.trace_s)

    def _check_retention(self) -> None:
        """Raise `UserError` if a live feed's keys could expire while the rules still read them."""
        required_s = round(self.late_hours * HOUR_S) + DAY_S
        cause = f"{PREFIX}LATE_HOURS={self.late_hours:g}"
        if not self.aggregate_only and self.rules.report_retention_s > required_s:
            required_s = self.rules.report_retention_s
            cause = (
                f"{PREFIX}SICK_HOURS={self.sick_hours:g}, WINDOW_HOURS={self.window_hours:g} "
                f"and the widest of SLACK_HOURS, {self.slack_hours[-1]:g}"
            )
        if self.retention_s < required_s:
            raise UserError(
                f"{PREFIX}RETENTION_DAYS={self.retention_days:g} is too short: it must be at "
                f"least {math.ceil(required_s / DAY_S * 100) / 100:g} with {cause}"
            )
