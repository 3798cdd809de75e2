"""The classifier's second stage: a small transformer for the posts that are near the threshold."""

from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
lazy import ctranslate2

from broadstreet_models.arrays import Bools, Floats
from broadstreet_models.text.excerpts import Excerpt

SHIPPED_DIRECTORY = Path(__file__).with_name("sentence")
HEAD_FILE_NAME = "head.msgpack"

MAX_UNCERTAIN_SCORE = 0.25
"""The sentence model reads a post if its linear score is nearer to 0 than this."""

_CACHED_EXCERPT_COUNT = 4096  # spam and symptom diaries repeat, as do `explain` and corrections


class Head(msgspec.Struct):
    """What the encoder's own files lack. Byte fields are little-endian arrays."""

    vocabulary: bytes  # sorted word hashes
    weights: bytes  # for the mean of the encoder's outputs
    bias: float


def is_uncertain(linear_scores: Floats) -> Bools:
    return np.abs(linear_scores) < MAX_UNCERTAIN_SCORE


class SentenceModel:
    """Thread-safe. The encoder is loaded for the first excerpt."""

    def __init__(self, directory: Path) -> None:
        head = msgspec.msgpack.decode((directory / HEAD_FILE_NAME).read_bytes(), type=Head)
        self.vocabulary = np.frombuffer(head.vocabulary, "<u4")
        self._weights, self._bias = np.frombuffer(head.weights, "<f4"), head.bias
        self._directory = directory
        self.score_excerpt = lru_cache(_CACHED_EXCERPT_COUNT)(self._score_excerpt)

    @cached_property
    def _encoder(self) -> Any:
        return ctranslate2.Encoder(str(self._directory), compute_type="int8", intra_threads=1)

    def _score_excerpt(self, excerpt: Excerpt) -> float:
        """Return the term to add to the linear score. Batching would change its rounding."""
        states = np.asarray(self._encoder.forward_batch([excerpt]).last_hidden_state)[0]
        return float(states.mean(axis=0) @ self._weights) + self._bias


@cache
def load_shipped_sentence_model() -> SentenceModel:
    return SentenceModel(SHIPPED_DIRECTORY)
