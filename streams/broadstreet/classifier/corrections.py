"""The stored form of a model's corrections, which contains no text."""

import hashlib
from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np

from broadstreet.core.errors import UserError
from broadstreet.schema.records import Label
from broadstreet.store.model_corrections import Summary
from broadstreet_models.text.classifier import Classifier
from broadstreet_models.text.corrections import Corrector
from broadstreet_models.text.features import SLOT_COUNT, Weights

_SCHEMA_VERSION = 1
_MAX_RECENT_LABELS = 50_000  # how many labels are remembered, to skip duplicates


class Corrections(msgspec.Struct, frozen=True):
    """The byte fields are little-endian arrays."""

    schema: int = _SCHEMA_VERSION
    slots: bytes = b""
    changes: bytes = b""
    recent: bytes = b""
    """For each recent text, oldest first: 63 bits of its hash, then its latest label."""

    @classmethod
    def decode(cls, data: bytes) -> Self:
        decoded = msgspec.msgpack.decode(data, type=cls) if data else cls()
        if decoded.schema != _SCHEMA_VERSION:
            raise UserError(
                "another version of broadstreet stored the corrections; "
                "`broadstreet unlearn --all` deletes them"
            )
        return decoded

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def to_weights(self) -> Weights:
        weights = np.zeros(SLOT_COUNT, np.float32)
        weights[np.frombuffer(self.slots, "<u4")] = np.frombuffer(self.changes, "<f4")
        return weights

    def learn(
        self, base: Classifier, labels: Sequence[Label], summary: Summary, secret: str
    ) -> tuple[Corrections, list[int]]:
        """Return the corrections after `labels`, and the refused indices. Update `summary`."""
        corrector, refused = Corrector(base, self.to_weights()), []
        recent = {entry >> 1: entry for entry in np.frombuffer(self.recent, "<u8").tolist()}
        for index, (text, sick) in enumerate(labels):
            text_hash = _hash_text(text, secret)
            if recent.get(text_hash) == text_hash << 1 | sick:
                summary.repeated += 1
                continue
            flagged = corrector.predict(text)
            if corrector.learn(text, sick):
                summary.record_label(flagged, sick)
                recent.pop(text_hash, None)
                recent[text_hash] = text_hash << 1 | sick
            else:
                refused.append(index)
        slots = np.flatnonzero(corrector.corrections)
        entries = np.array(list(recent.values())[-_MAX_RECENT_LABELS:], "<u8")
        columns = slots.astype("<u4"), corrector.corrections[slots].astype("<f4"), entries
        return Corrections(_SCHEMA_VERSION, *(column.tobytes() for column in columns)), refused


def _hash_text(text: str, secret: str) -> int:
    digest = hashlib.sha256(f"{secret}\0{text}".encode(errors="replace")).digest()
    return int.from_bytes(digest[:8]) >> 1
