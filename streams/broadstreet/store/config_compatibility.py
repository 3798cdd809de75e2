"""The format and configuration of the stored state, so that no two configurations are mixed."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path

from broadstreet.core.errors import UserError
from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.settings import Settings
from broadstreet.store.checkpoint import get_control_key
from broadstreet.store.connection import ScriptCall, Store
from broadstreet.store.errors import StaleStateError
from broadstreet.store.state_format import FORMAT, MIGRATABLE_FORMAT, needs_migration
from broadstreet_models.rules import Curves
lazy from broadstreet.store import migration

_IMMUTABLE = ("cell_m", "slack_hours", "sick_hours", "window_hours", "aggregate_only")
_ADOPTABLE = (*Curves._fields, "late_hours", "gap_days", "cohort")
# These change when all workers restart, with no `--adopt`.
_RESTARTABLE = ("model", "cohort_members", "ignore_points", "alert_level", "trace_days")

_DESCRIPTIONS = {
    "format": "the format",
    "areas": "the area layout",
    "model": "the fingerprint of BROADSTREET_MODEL",
    "cohort_members": "the fingerprint of BROADSTREET_COHORT",
    "ignore_points": "the fingerprint of BROADSTREET_IGNORE_POINTS",
}


class WorkerConfig:
    """The configuration that all live workers must share.

    `areas` and `model` are fingerprints, and `cohort` holds the members' ids. With `adopt`, the
    first `register` call may replace the stored curves, thresholds and time limits.
    """

    def __init__(
        self,
        settings: Settings,
        areas: str,
        model: str,
        cohort: frozenset[str] | None,
        *,
        adopt: bool = False,
    ) -> None:
        points = Path(settings.ignore_points).read_bytes().hex() if settings.ignore_points else ""
        self.fields = {
            **_get_fields(settings),
            "areas": areas,
            "model": model,
            "cohort_members": _compute_fingerprint(settings, "\n".join(sorted(cohort or ()))),
            "ignore_points": _compute_fingerprint(settings, points),
        }
        self._replaceable = {*_RESTARTABLE, *(_ADOPTABLE if adopt else ())}
        self._observed_deadline_ms = 0

    def register(self, store: Store) -> None:
        """Store `fields` if absent or replaceable. Raises `UserError` if others remain stored.

        Raises `StaleStateError`, to be retried, until a conflicting worker's lease is renewed
        or has expired: a killed worker's lease outlives it.
        """
        differences, deadline_ms = self._write_fields(store, replace=False)
        causes = "; ".join(differences.values())
        if differences.keys() - {*_ADOPTABLE, *_RESTARTABLE}:
            raise UserError(f"{causes}. Use the stored settings, or another BROADSTREET_PREFIX")
        command = "worker --adopt" if differences.keys() - _RESTARTABLE else "worker"
        refusal = f"{causes}. To change that, stop every worker and start one with `{command}`"
        if differences.keys() - self._replaceable:
            raise UserError(refusal)
        if needs_migration(store):
            migration.migrate_state(store.settings)
        if differences:
            differences, deadline_ms = self._write_fields(store, replace=True)
        if differences:
            self._observed_deadline_ms = self._observed_deadline_ms or deadline_ms
            if deadline_ms > self._observed_deadline_ms:
                raise UserError(refusal)
            raise StaleStateError(f"{causes}; waiting for the other workers' leases to expire")
        self._replaceable = set()

    def _write_fields(self, store: Store, *, replace: bool) -> tuple[dict[str, str], int]:
        """Return the remaining differences, and the latest deadline of a live lease or 0."""
        keys = [get_control_key(store, "setup"), get_control_key(store, "workers")]
        args = [str(int(replace)), *chain.from_iterable(self.fields.items())]
        [(pairs, deadline_ms)] = store.run_scripts(ScriptCall("config_register", keys, args))
        stored = dict(zip(pairs[::2], pairs[1::2], strict=True))
        return _describe_differences(stored, self.fields), deadline_ms


def check_settings(store: Store, *rules: str, check_all: bool = False) -> None:
    """Raise `UserError` if `rules`, or with `check_all` any setting, differ from those stored."""
    fields = _get_fields(store.settings)
    if not check_all:
        fields = {name: fields[name] for name in ("format", *rules)}
    stored = store.client.hgetall(get_control_key(store, "setup"))
    if differences := _describe_differences(stored, fields):
        raise UserError("; ".join(differences.values()) + ". Use the workers' settings")


def read_key_fingerprint(store: Store) -> str | None:
    """Return the fingerprint of the workers' secret key, or None if no worker has registered."""
    fingerprint = store.client.hget(get_control_key(store, "setup"), "secret_key")
    return fingerprint.decode() if fingerprint else None


def _get_fields(settings: Settings) -> dict[str, str]:
    names = *_IMMUTABLE, *_ADOPTABLE, "alert_level", "trace_days"
    fields = {name: _format_value(getattr(settings, name)) for name in names}
    fields["cohort"] = "set" if settings.cohort else "unset"
    return {"format": FORMAT, "secret_key": Pseudonymizer(settings).key_fingerprint, **fields}


def _compute_fingerprint(settings: Settings, content: str) -> str:
    return (
        Pseudonymizer(settings).compute_keyed_hash("file", content).hex()[:12]
        if content
        else "none"
    )


def _format_value(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_format_value, value))
    return str(value).lower().removesuffix(".0")


def _describe_differences(
    stored: Mapping[bytes, bytes], fields: Mapping[str, str]
) -> dict[str, str]:
    """Return a message for each of `fields` that has another value in `stored`."""
    differences = {}
    for name, value in fields.items():
        stored_value = stored.get(name.encode(), value.encode()).decode()
        if stored_value != value and (name, stored_value) != ("format", MIGRATABLE_FORMAT):
            subject = _DESCRIPTIONS.get(name, f"BROADSTREET_{name.upper()}")
            differences[name] = f"{subject} is {value} here but {stored_value} in the stored state"
    return differences
