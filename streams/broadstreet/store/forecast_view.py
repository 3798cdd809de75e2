"""The keys that users query: `forecast:<user>`, `forecast-ranking`, and the running score."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Any

import msgspec

from broadstreet.store.connection import KEYS_PER_CALL, ScriptCall, Store
from broadstreet.store.sorted_sets import build_update_calls

BUCKET_SHIFT = 59  # a field of `{forecast}:users` holds the digests that share their top bits

_USERS_PER_READ = 10_000
_MIN_SCORED_CASES = 50
_PERSON_DAY_ROUNDING = 10  # so that no difference from the census's total is a small group


def format_state_key(store: Store, name: str) -> str:
    """Return a key of the forecaster's state. These keys share a hash slot."""
    return store.format_key("{forecast}", name)


def has_forecast_history(store: Store, digest: int) -> bool:
    """Return whether the forecaster holds a history row for `digest`. This imports no numpy."""
    field = f"histories:{digest >> BUCKET_SHIFT}"
    rows = store.client.hget(format_state_key(store, "users"), field) or b""
    return digest.to_bytes(8, "little", signed=True) in rows


def read_forecast(store: Store, user: str) -> dict[str, Any] | None:
    event = store.client.get(store.format_key("forecast", user))
    return msgspec.json.decode(event) if event else None


def read_forecast_score(store: Store) -> dict[str, Any]:
    """Return the mean log loss of the forecast and of the curves. Both are None with few cases."""
    stored = store.client.hget(format_state_key(store, "model"), "score")
    score = msgspec.json.decode(stored) if stored else {"person_days": 0, "case_count": 0}
    person_days, is_scored = score["person_days"], score["case_count"] >= _MIN_SCORED_CASES
    return {
        "person_days": person_days - person_days % _PERSON_DAY_ROUNDING,
        "log_loss": round(score["forecast_loss"] / person_days, 5) if is_scored else None,
        "curves_log_loss": round(score["curves_loss"] / person_days, 5) if is_scored else None,
    }


class ForecastView:
    """A user is ranked before their key is set and until it is deleted, so no key is orphaned."""

    def __init__(self, store: Store) -> None:
        self._store, self._key_prefix = store, store.format_key("forecast", "")
        self._ranking_key = store.format_key("forecast-ranking")

    def write_forecasts(
        self, users: list[str], forecasts: list[float], events: list[str], ttl_s: int
    ) -> None:
        """Set the keys and ranks of a few thousand `users`, to expire in `ttl_s` seconds."""
        self._store.run_scripts(*build_update_calls(self._ranking_key, users, forecasts, ttl_s))
        self._store.run_per_key("risk_set", self._format_keys(users), events, args=[ttl_s])

    def remove_users(self, users: Iterable[str]) -> None:
        for chunk in batched(users, KEYS_PER_CALL, strict=False):
            self._store.run_per_key("keys_unlink", self._format_keys(chunk))
            self._store.run_scripts(
                ScriptCall("entries_drop", [self._ranking_key], ["ZREM", *chunk])
            )

    def scan_users(self) -> Iterator[list[str]]:
        """Yield the ranked users in chunks. None is missed unless others are removed meanwhile."""
        starts = range(0, self._store.client.zcard(self._ranking_key), _USERS_PER_READ)
        return map(self._read_users, starts)

    def _read_users(self, start: int) -> list[str]:
        call = ScriptCall(
            "forecast_users", [self._ranking_key], [start, start + _USERS_PER_READ - 1]
        )
        return msgspec.msgpack.decode(self._store.run_scripts(call)[0], type=list[str])

    def _format_keys(self, users: Sequence[str]) -> list[str]:
        return [self._key_prefix + user for user in users]
