"""Encoding columns of states as `RiskEvent` JSON."""

from functools import lru_cache, partial

import msgspec
import numpy as np

from broadstreet.core.timestamps import format_time
from broadstreet.schema.events import RiskEvent, compute_event_probability, format_slacks
from broadstreet.schema.template_renderer import TemplateColumn, render_template
from broadstreet_models.arrays import Ints, Texts, join_lists, take_items
from broadstreet_models.exposure.facts import CLEARED, NO_ALERT, RAISED, States
from broadstreet_models.risk import LEVELS, SICK
from broadstreet_models.rules import HOUR_S, Curves, Rules

_encode_lines = msgspec.json.Encoder().encode_lines
_ALERT_SUFFIXES = {RAISED: b',"kind":"raised"}', CLEARED: b',"kind":"cleared"}'}
_EVENTS_PER_CHUNK = 2000  # few enough to stay in the CPU cache


class EventEncoder:
    """The same state always gives the same bytes, including the event's id."""

    def __init__(self, rules: Rules, curves: Curves) -> None:
        self._template = _build_template(rules)
        self._compute_probability = lru_cache(65_536)(
            partial(compute_event_probability, rules, curves)
        )

    def encode_events(self, changes: States) -> list[bytes]:
        """Return the risk event for each of `changes`."""
        chunks = changes.iter_chunks(_EVENTS_PER_CHUNK)
        return join_lists(self._encode_rows(chunk).tolist() for chunk in chunks)

    def compute_probabilities(self, changes: States) -> list[float]:
        """Return the probability for each of `changes`, none of which may be `sick`."""
        probabilities, indices = self._compute_distinct_probabilities(changes)
        return take_items(probabilities, indices)

    def _encode_rows(self, changes: States) -> Texts:
        state, rows = changes.state, np.arange(len(changes.user))
        times, time_indices = np.unique(state["as_of"], return_inverse=True)
        probabilities, probability_indices = self._compute_distinct_probabilities(changes)
        probability_indices[state["level"] == SICK] = len(probabilities)
        return render_template(
            self._template,
            TemplateColumn(_encode_ids(changes), rows),
            TemplateColumn(_encode_lines(changes.user), rows),
            TemplateColumn(_encode_lines(map(format_time, times.tolist())), time_indices),
            TemplateColumn(_encode_lines(LEVELS), state["level"]),
            TemplateColumn(_encode_lines([*probabilities, None]), probability_indices),
            *(
                TemplateColumn(_encode_lines(range(counts.max(initial=0) + 1)), counts)
                for counts in _get_count_columns(changes)
            ),
        )

    def _compute_distinct_probabilities(self, changes: States) -> tuple[list[float], Ints]:
        """Return the distinct probabilities, and the index among them for each of `changes`."""
        encounters, friends = changes.state["encounters"][:, 0], changes.state["sick_friends"]
        pairs, indices = np.unique(encounters.astype(np.int64) << 32 | friends, return_inverse=True)
        counts = (divmod(pair, 1 << 32) for pair in pairs.tolist())
        return [self._compute_probability(*pair) for pair in counts], indices


def convert_to_alerts(events: list[bytes], kinds: Ints) -> list[bytes]:
    """Return `events` as alerts. `kinds` has RAISED or CLEARED for each."""
    pairs = zip(events, kinds.tolist(), strict=True)
    return [event[:-1] + _ALERT_SUFFIXES[kind] for event, kind in pairs]


def _build_template(rules: Rules) -> bytes:
    """Return a `RiskEvent` with `?` for each variable value."""
    placeholder = msgspec.Raw(b"?")
    fields: dict[str, object] = dict.fromkeys(RiskEvent.__struct_fields__[1:], placeholder)
    fields |= {"id": "?", "encounters": dict.fromkeys(format_slacks(rules), placeholder)}
    event = RiskEvent(**fields)  # type: ignore[arg-type]
    return msgspec.json.encode(event)


def _get_count_columns(changes: States) -> tuple[Ints, ...]:
    state = changes.state
    return *state["encounters"].T, state["sick_friends"], state["sick_friends_unmet"]


def _encode_ids(changes: States) -> bytes:
    """Return a line for each of `changes`: the user's digest, then a hash of the state.

    An alert's id depends on its hour, not its second, so that it is the same after a rebuild from
    Kafka, which scores only full hours.
    """
    state = changes.state
    hour = (state["as_of"] + HOUR_S - 1) // HOUR_S
    alert_hash = _hash_columns(state["alert"], state["level"], hour, state["episode"])
    counts = _get_count_columns(changes)
    event_hash = _hash_columns(state["level"], state["as_of"], state["revision"], *counts)
    hashes = np.where(state["alert"] == NO_ALERT, event_hash, alert_hash)
    ids = np.column_stack([changes.digest, hashes]).astype(">i8")
    return ids.tobytes().hex("\n", 16).encode() + b"\n"


def _hash_columns(*columns: Ints) -> Ints:
    hashes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        hashes = (hashes ^ (hashes >> 29) ^ column) * 0x5851F42D4C957F2D
    return hashes
