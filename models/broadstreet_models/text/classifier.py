"""The text classifier, and the file format of its linear model."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from broadstreet_models.arrays import Bools, Bytes, Floats, Ints
from broadstreet_models.jit import kernel, to_int64
from broadstreet_models.text.excerpts import extract_excerpts
from broadstreet_models.text.features import (
    SLOT_COUNT,
    Features,
    Weights,
    build_features,
    compute_feature_value,
    extract_features,
    extract_symbols,
    format_phrase,
)
from broadstreet_models.text.lexicon import is_valid_table
from broadstreet_models.text.sentence_model import (
    SentenceModel,
    is_uncertain,
    load_shipped_sentence_model,
)
from broadstreet_models.text.tokenizer import (
    Hashes,
    encode_texts,
    skip_posts,
    split_words,
    tokenize_encoded,
)

SHIPPED_MODEL_PATH = Path(__file__).with_name("default.model")
SENTENCE_TERM = "<sentence>"
MIN_OVERRIDE = 0.1
"""The sentence model may not oppose corrections that move a post's score by this much."""

_FORMAT_VERSION = 1  # changes when existing files would no longer give the same scores
_MAX_FILE_BYTES = 16 << 20  # twice a model with every slot in use
_CHUNK_SIZE = 256  # posts whose features fit in the CPU cache


class ModelError(ValueError):
    """A model cannot be read or trained. The message names the cause."""


class _Header(msgspec.Struct):
    broadstreet_model: int


class _ModelFile(_Header):
    """MessagePack. Byte fields are little-endian arrays; all but `lexicon` have one length."""

    bias: float
    lexicon: bytes
    slots: bytes
    weights: bytes
    commonness: bytes


@dataclass(frozen=True, eq=False)
class Classifier:
    """Scores each post independently and without side effects. Thread-safe.

    >>> Classifier.load().predict(["home with a fever", "sick of this rain"]).tolist()
    [True, False]
    """

    weights: Weights
    bias: float
    lexicon: Hashes
    commonness: Bytes
    """Each slot's training frequency on a log scale: 0 if rare, up to 255 if in every post."""
    sentence_model: SentenceModel | None = None
    corrections: Weights | None = None
    """The part of `weights` that was learnt from labels."""

    @classmethod
    def load(cls, path: str | Path | None = None) -> Self:
        """Return the model at `path`, or the shipped model. Raise `ModelError`.

        The sentence model is calibrated to the shipped weights, so only they have it.
        """
        try:
            with Path(path or SHIPPED_MODEL_PATH).open("rb") as file:
                data = file.read(_MAX_FILE_BYTES)
            version = msgspec.msgpack.decode(data, type=_Header).broadstreet_model
            if version == _FORMAT_VERSION:
                model = cls._unpack(msgspec.msgpack.decode(data, type=_ModelFile))
                if not path or data == SHIPPED_MODEL_PATH.read_bytes():
                    return replace(model, sentence_model=load_shipped_sentence_model())
                return model
        except OSError as error:
            raise ModelError(f"cannot read the model {path}: {error.strerror}") from None
        except msgspec.DecodeError, ValueError, IndexError, RecursionError:
            raise ModelError(f"{path} is not a valid model from `broadstreet train`") from None
        raise ModelError(
            f"{path} is a model of format {version}, not {_FORMAT_VERSION}; train it again"
        )

    @classmethod
    def _unpack(cls, file: _ModelFile) -> Self:
        slots, table = np.frombuffer(file.slots, "<u4"), np.frombuffer(file.lexicon, "<u4").copy()
        weights, commonness = np.zeros(SLOT_COUNT, np.float32), np.zeros(SLOT_COUNT, np.uint8)
        weights[slots] = np.frombuffer(file.weights, "<f2")
        commonness[slots] = np.frombuffer(file.commonness, np.uint8)
        if not (is_valid_table(table) and np.isfinite(weights.sum() + file.bias)):
            raise ValueError
        return cls(weights, file.bias, table, commonness)

    def to_bytes(self) -> bytes:
        """Return the contents of the linear model's file. Weights are rounded to 16 bits."""
        slots = np.flatnonzero((self.weights != 0) | (self.commonness != 0))
        file = _ModelFile(
            _FORMAT_VERSION,
            self.bias,
            self.lexicon.astype("<u4").tobytes(),
            slots.astype("<u4").tobytes(),
            self.weights[slots].astype("<f2").tobytes(),
            self.commonness[slots].tobytes(),
        )
        return msgspec.msgpack.encode(file)

    def compute_fingerprint(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()[:12]

    def with_corrections(self, corrections: Weights) -> Self:
        """Return a copy of this model with `corrections` added to its weights."""
        return replace(self, weights=self.weights + corrections, corrections=corrections)

    def score_texts(self, texts: Sequence[str]) -> Floats:
        """Return the score of each of `texts`. Above 0 is sick; an ordinary post is near -1."""
        scores = self.compute_linear_scores(texts)
        return scores + self._compute_sentence_terms(texts, scores)

    def compute_linear_scores(self, texts: Sequence[str]) -> Floats:
        data = encode_texts(texts)
        return _score_encoded(data, len(texts), self.lexicon, self.weights, self.bias)

    def predict(self, texts: Sequence[str]) -> Bools:
        """Return which of `texts` are sick."""
        return self.score_texts(texts) > 0

    def score_features(self, features: Features) -> Floats:
        """Return the linear score of each post in `features`."""
        return _sum_weights(*features, self.weights, self.bias)

    def explain(self, text: str) -> dict[str, float]:
        """Return the terms that sum to the score with `bias`, largest first."""
        terms = self.compute_phrase_terms(text)
        if term := self._compute_sentence_terms([text], self.compute_linear_scores([text]))[0]:
            terms[SENTENCE_TERM] = float(term)
        return dict(sorted(terms.items(), key=lambda item: -abs(item[1])))

    def compute_phrase_terms(self, text: str) -> dict[str, float]:
        """Return each phrase's contribution to the linear score."""
        features, words = extract_features([text], self.lexicon), split_words(text)
        contributions = self.weights[features.slots] * features.values
        phrases: dict[str, float] = defaultdict(float)
        for code, contribution in zip(features.codes.tolist(), contributions.tolist(), strict=True):
            if contribution:
                phrases[format_phrase(code, words)] += contribution
        return phrases

    def _compute_sentence_terms(self, texts: Sequence[str], linear_scores: Floats) -> Floats:
        """Return what the sentence model adds to each of `linear_scores`: 0 unless uncertain."""
        terms, model = np.zeros(len(texts)), self.sentence_model
        if model and (rows := np.flatnonzero(is_uncertain(linear_scores)).tolist()):
            uncertain = [texts[row] for row in rows]
            excerpts = extract_excerpts(uncertain, self.lexicon, self.weights, model.vocabulary)
            terms[rows] = list(map(model.score_excerpt, excerpts))
            if self.corrections is not None:
                shifts = _score_encoded(
                    encode_texts(uncertain), len(rows), self.lexicon, self.corrections, 0.0
                )
                terms[rows] *= shifts * np.sign(terms[rows]) > -MIN_OVERRIDE
        return terms


@kernel
def _score_encoded(
    data: Bytes, post_count: int, lexicon: Hashes, weights: Weights, bias: float
) -> Floats:
    """Score the posts in `data`, in one call, because reacquiring the GIL can take milliseconds."""
    scores, start = np.empty(post_count), to_int64(0)
    for first in range(0, post_count, _CHUNK_SIZE):
        count = min(_CHUNK_SIZE, post_count - first)
        stop = skip_posts(data, start, count)
        token_offsets, hashes, pauses, _, _ = tokenize_encoded(data[start:stop], count)
        symbol_offsets, symbols = extract_symbols(token_offsets, hashes, pauses, lexicon)
        offsets, codes = build_features(token_offsets, hashes, symbol_offsets, symbols)
        for post, score in enumerate(_sum_weights(offsets, codes, weights, bias)):
            scores[first + post] = score
        start = stop
    return scores


@kernel
def _sum_weights(offsets: Ints, codes: Ints, weights: Weights, bias: float) -> Floats:
    scores = np.empty(len(offsets) - 1)
    for post in range(len(scores)):
        total = 0.0
        for index in range(offsets[post], offsets[post + 1]):
            total += weights[codes[index] & (SLOT_COUNT - 1)]
        scores[post] = bias + total * compute_feature_value(offsets[post + 1] - offsets[post])
    return scores
