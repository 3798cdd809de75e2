"""Each trained model's corrections in Redis, with their undo history."""

import time
import uuid
from typing import Any, Self

import msgspec

from broadstreet.core.timestamps import format_time
from broadstreet.store.connection import RedisValue, ScriptCall, Store
from broadstreet_models.rules import DAY_S, HOUR_S

MAX_UNDO_RUNS = 24

SHIPPED_MODELS = (
    "36cf1731758c",
    "7736c7f6b862",
    "fe207d7cd684",
    "008abc912b3d",
    "94315b901be5",
    "fae31edb329f",
)
"""The fingerprint of each release's model. They hash features identically and share the first
one's keys, so an upgrade neither loses old labels nor rereads undone ones."""

_RUN_IDLE_MS = 60_000  # a pause this long ends a run of labels
_MAX_RUN_MS = HOUR_S * 1000
_LOCK_TTL_MS = 5000


class Summary(msgspec.Struct):
    """Label counts. `flagged` counts learnt labels that were predicted sick before learning."""

    learnt: int = 0
    sick: int = 0
    flagged: int = 0
    flagged_sick: int = 0
    repeated: int = 0
    unreadable: int = 0
    refused: int = 0
    refused_at: int = 0

    def record_label(self, flagged: bool, sick: bool) -> None:
        self.learnt += 1
        self.sick += sick
        self.flagged += flagged
        self.flagged_sick += flagged and sick


class Snapshot(msgspec.Struct, frozen=True):
    revision: str = ""
    offsets: dict[int, int] = {}
    """The next offset to read in each partition of the labels topic."""
    summary: Summary = msgspec.field(default_factory=Summary)
    corrections: bytes = b""
    topic_id: str = ""
    """The id of the labels topic that `offsets` refer to. Empty if unknown."""

    @classmethod
    def create(
        cls, offsets: dict[int, int], summary: Summary, corrections: bytes, topic_id: str
    ) -> Self:
        return cls(uuid.uuid4().hex, offsets, summary, corrections, topic_id)

    def get_offsets(self, topic_id: str) -> dict[int, int]:
        """Return `offsets`, or none if they belong to a topic other than `topic_id`."""
        is_recreated = topic_id and self.topic_id and topic_id != self.topic_id
        return {} if is_recreated else self.offsets


class CorrectionStore:
    """The state of the model with fingerprint `model`. Expires `history_days` after a change."""

    def __init__(self, store: Store, model: str) -> None:
        self._store, self.model = store, model
        owner = SHIPPED_MODELS[0] if model in SHIPPED_MODELS else model
        self._keys = [_build_key(store, owner, *part) for part in ([], ["undo"], ["turn"])]
        self._state_key, self._undo_key, _ = self._keys
        self._ttl_s = max(1, round(store.settings.history_days * DAY_S))

    @classmethod
    def open_current(cls, store: Store) -> Self | None:
        """Return the store for the model of the worker that connected last, or None."""
        model = store.client.hget(_build_key(store, "live"), "model")
        return cls(store, model.decode()) if model else None

    def register_model(self) -> None:
        self._set_live_field("model", self.model)

    def report_rate(self, per_1000: float, drifted_from: float | None, now: int) -> None:
        self._set_live_field("flagged_per_1000", round(per_1000, 2))
        if drifted_from is not None:
            change = f"{drifted_from:.1f} to {per_1000:.1f} in 1,000"
            self._set_live_field("drift", f"{change} at {format_time(now)}")

    def get_revision(self) -> str:
        revision: bytes = self._store.client.hget(self._state_key, "revision") or b""
        return revision.decode()

    def get_summary(self) -> Summary:
        return _decode_summary(self._store.client.hget(self._state_key, "summary"))

    def load(self) -> Snapshot:
        if not (fields := self._store.client.hgetall(self._state_key)):
            return Snapshot()
        offsets = msgspec.json.decode(fields[b"offsets"], type=dict[int, int])
        summary = _decode_summary(fields[b"summary"])
        revision, topic_id = fields[b"revision"].decode(), fields.get(b"topic_id", b"").decode()
        return Snapshot(revision, offsets, summary, fields[b"lessons"], topic_id)

    def acquire_lock(self, revision: str) -> bool:
        """Try to take a short lock for updating `revision`. It only avoids duplicate work."""
        return bool(self._run_script("corrections_lock", revision, _LOCK_TTL_MS))

    def save(self, snapshot: Snapshot, expected_revision: str) -> bool:
        """Store `snapshot` if the stored revision is `expected_revision`. Return whether it was."""
        offsets, summary = map(msgspec.json.encode, (snapshot.offsets, snapshot.summary))
        state = snapshot.revision, offsets, summary, snapshot.corrections, snapshot.topic_id
        limits = _RUN_IDLE_MS, _MAX_RUN_MS, MAX_UNDO_RUNS, self._ttl_s
        return bool(self._run_script("corrections_save", expected_revision, *state, *limits))

    def undo(self, run_count: int | None) -> int:
        """Undo the latest `run_count` runs, or all if None. Return the number of labels undone."""
        before, after = self._run_script("corrections_undo", uuid.uuid4().hex, run_count or 0)
        return _decode_summary(before).learnt - _decode_summary(after).learnt

    def count_runs(self) -> int:
        """Return the number of runs that can be undone."""
        return int(self._store.client.llen(self._undo_key)) // 2

    def _run_script(self, script: str, *args: RedisValue) -> Any:
        return self._store.run_scripts(ScriptCall(script, self._keys, args))[0]

    def _set_live_field(self, name: str, value: RedisValue) -> None:
        live = _build_key(self._store, "live")
        self._store.run_scripts(
            ScriptCall("corrections_set_status", [live], [name, value, self._ttl_s])
        )


def read_learning_status(store: Store) -> dict[str, Any]:
    """Return the `learning` section of `status`. Metrics are from predictions before learning."""
    live = store.client.hgetall(_build_key(store, "live"))
    model, rate, drift = (
        live.get(name, b"").decode() or None for name in (b"model", b"flagged_per_1000", b"drift")
    )
    counts = CorrectionStore(store, model).get_summary() if model else Summary()
    warning = None
    if counts.refused_at > time.time() - DAY_S:
        warning = (
            f"harmful labels were refused at {format_time(counts.refused_at)}; "
            "`broadstreet unlearn` undoes the rest of their run"
        )
    return {
        "model": model,
        "learnt": counts.learnt,
        "repeated": counts.repeated,
        "unreadable": counts.unreadable,
        "refused": counts.refused,
        "precision": counts.flagged_sick / counts.flagged if counts.flagged else None,
        "recall": counts.flagged_sick / counts.sick if counts.sick else None,
        "flagged_per_1000": rate and float(rate),
        "drift": drift,
        "warning": warning,
    }


def _build_key(store: Store, *parts: str) -> str:
    return store.format_key("{learning}", *parts)


def _decode_summary(data: bytes | None) -> Summary:
    return msgspec.json.decode(data, type=Summary) if data else Summary()
