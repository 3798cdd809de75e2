"""The keys that clients query: `risk:<user>`, each user's latest event, and `at-risk`."""

from collections.abc import Sequence

from broadstreet.schema.event_encoder import EventEncoder
from broadstreet.store.connection import KEYS_PER_CALL, ScriptCall, Store
from broadstreet.store.sorted_sets import build_update_calls
from broadstreet_models.exposure.facts import States, is_default_state
from broadstreet_models.risk import NONE, SICK

_USERS_PER_ROUND_TRIP = 8 * KEYS_PER_CALL


class RiskView:
    def __init__(self, store: Store, encoder: EventEncoder) -> None:
        self._store, self._encoder, self._ttl_s = store, encoder, store.settings.retention_s

    def write_states(self, latest: States, events: list[bytes]) -> None:
        """Set the keys of the users in `latest`, of whom none may repeat, to their `events`."""
        remaining_events = iter(events)
        for chunk in latest.iter_chunks(_USERS_PER_ROUND_TRIP):
            pairs = zip(is_default_state(chunk.state).tolist(), remaining_events, strict=False)
            values = [b"" if is_default else event for is_default, event in pairs]
            keys = _format_risk_keys(self._store, chunk.user)
            calls = self._store.build_per_key_calls("risk_set", keys, values, args=[self._ttl_s])
            calls += self._build_rank_calls(chunk.select(chunk.state["reranked"]))
            self._store.run_scripts(*calls)

    def _build_rank_calls(self, states: States) -> list[ScriptCall]:
        level = states.state["level"]
        is_at_risk = (level != NONE) & (level != SICK)
        ranked, unranked_users = states.select(is_at_risk), states.select(~is_at_risk).user
        key, scores = self._store.format_key("at-risk"), self._encoder.compute_probabilities(ranked)
        return build_update_calls(key, ranked.user, scores, self._ttl_s, unranked_users)


def remove_risk_keys(store: Store, users: Sequence[str]) -> None:
    """Delete the `risk:` keys of `users`, and remove them from `at-risk`."""
    store.run_scripts(
        *store.build_per_key_calls("keys_unlink", _format_risk_keys(store, users)),
        ScriptCall("entries_drop", [store.format_key("at-risk")], ["ZREM", *users]),
    )


def find_published_users(store: Store) -> set[str]:
    """Return every user who has a `risk:` key or a member in `at-risk`, by a keyspace scan."""
    ranked = store.client.zscan_iter(store.format_key("at-risk"), count=5000)
    return {*store.scan_key_suffixes("risk"), *(user.decode() for user, _ in ranked)}


def _format_risk_keys(store: Store, users: Sequence[str]) -> list[str]:
    prefix = store.format_key("risk", "")
    return [prefix + user for user in users]
