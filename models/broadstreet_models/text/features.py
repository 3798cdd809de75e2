"""Feature extraction, shared by training and inference.

Every post has the paper's features: its word 1- to 3-grams. A post that mentions health is also
converted to symbols, in which words are replaced by their classes (lexicon.toml) and punctuation is
kept. "my son has a cough" and "my wife has the flu" then share the features of
`my KIN has INFECTION`. Features are hashed, so a model contains no words.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from broadstreet_models.arrays import Bools, Bytes, Floats, Ints
from broadstreet_models.jit import kernel, to_int64
from broadstreet_models.text.lexicon import (
    CLASS_BITS,
    CONTEXT,
    CONTINUES,
    FILLER,
    HEALTH,
    INFECTION,
    PEOPLE,
    check_prefilter,
    extend_hash,
    find_entry,
)
from broadstreet_models.text.tokenizer import PAUSE, Hashes, tokenize

Weights = NDArray[np.float32]
"""A weight for each slot."""

SLOT_COUNT = 1 << 20
MAX_TOKENS = 1000
"""Later tokens of a post are ignored."""

# A feature's code packs its hash, the indices of its first and last token, whether it skips the
# tokens between them, and whether it is built from symbols. A symbol has the same layout.
_FIRST_SHIFT, _LAST_SHIFT = 32, 44
_WORD_BITS, _VALUE_BITS = 0xFFF, 0xFFFFFFFF
_FIRST_BITS, _LAST_BITS = _WORD_BITS << _FIRST_SHIFT, _WORD_BITS << _LAST_SHIFT
_SKIPS, _SYMBOLIC = 1 << 56, 1 << 57

_ANY_INFECTION = 127
_MAX_NGRAM, _LEFT_WINDOW, _RIGHT_WINDOW, _CLASS_WINDOW, _CONTEXT_LENGTH = 4, 6, 4, 12, 3
_MAX_FEATURES_PER_SYMBOL = (
    2 * _MAX_NGRAM + _LEFT_WINDOW + _RIGHT_WINDOW + 2 * _CLASS_WINDOW + _CONTEXT_LENGTH + 2
)
_NGRAM, _BEFORE, _AFTER, _AROUND, _LEFT_CONTEXT, _SUBJECT = range(1, 7)


class Features(NamedTuple):
    """The features of post `p` are `codes[offsets[p] : offsets[p + 1]]`."""

    offsets: Ints
    codes: Ints

    @property
    def hashes(self) -> Ints:
        return self.codes & _VALUE_BITS

    @property
    def slots(self) -> Ints:
        return self.codes & (SLOT_COUNT - 1)

    @property
    def post_indices(self) -> Ints:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    @property
    def values(self) -> Floats:
        counts = np.diff(self.offsets)
        return np.repeat([compute_feature_value(count) for count in counts.tolist()], counts)

    @property
    def last_words(self) -> Ints:
        """The index in its post of each feature's last token."""
        return self.codes >> _LAST_SHIFT & _WORD_BITS

    @property
    def is_unigram(self) -> Bools:
        is_single: Bools = self.codes >> _FIRST_SHIFT & _WORD_BITS == self.last_words
        return is_single & (self.codes < _SKIPS)


def extract_features(texts: Sequence[str], lexicon: Hashes) -> Features:
    tokens = tokenize(texts)
    symbol_offsets, symbols = extract_symbols(tokens.offsets, tokens.hashes, tokens.pauses, lexicon)
    return Features(*build_features(tokens.offsets, tokens.hashes, symbol_offsets, symbols))


@kernel
def compute_feature_value(count: int) -> float:
    """Return the value of each feature in a post with `count` features, normalized by length."""
    return float(np.sqrt(60 / (count + 10)))


def format_phrase(code: int, words: Sequence[str]) -> str:
    """Return the `words` of a post from which the feature `code` was built."""
    first, last = code >> _FIRST_SHIFT & _WORD_BITS, code >> _LAST_SHIFT & _WORD_BITS
    if code & _SKIPS and last > first + 1:
        return f"{words[first]} … {words[last]}"
    return " ".join(words[first : last + 1])


@kernel
def extract_symbols(
    token_offsets: Ints, hashes: Hashes, pauses: Bytes, lexicon: Hashes
) -> tuple[Ints, Ints]:
    """Return offsets and symbols. A post has none unless it mentions health.

    A post's symbols start and end with a pause. A symbol's value is FILLER plus a pause, or a
    class, or else the word's hash, which is above every class.
    """
    offsets = np.empty(len(token_offsets), np.int64)
    symbols = np.empty(2 * len(hashes) + len(token_offsets), np.int64)
    count = offsets[0] = 0
    for post in range(len(token_offsets) - 1):
        start, end = (
            token_offsets[post],
            min(token_offsets[post + 1], token_offsets[post] + MAX_TOKENS),
        )
        symbols[count] = FILLER + PAUSE
        count += 1
        first, max_class, is_candidate = start, 0, 0
        for index in range(start, end):
            is_candidate |= check_prefilter(lexicon, to_int64(hashes[index]))
        while is_candidate and first < end:
            word_class, last, phrase = 0, first, to_int64(0)
            for index in range(first, end):  # longest match
                phrase = extend_hash(phrase, to_int64(hashes[index]))
                entry = lexicon[find_entry(lexicon, phrase)]
                if entry & CLASS_BITS:
                    word_class, last = entry & CLASS_BITS, index
                if pauses[index] or not entry & CONTINUES:
                    break
            origin = (first - start) << _FIRST_SHIFT | (last - start) << _LAST_SHIFT
            symbols[count] = origin | (word_class if word_class else hashes[first] | CLASS_BITS + 1)
            count += word_class != FILLER
            pause = max(pauses[last], PAUSE if last == end - 1 else 0)
            symbols[count] = origin | FILLER + pause
            count += pause > 0
            first, max_class = last + 1, max(max_class, word_class)
        count = offsets[post + 1] = count if max_class >= HEALTH else offsets[post]
    return offsets, symbols[:count]


@kernel
def build_features(
    token_offsets: Ints, hashes: Hashes, symbol_offsets: Ints, symbols: Ints
) -> tuple[Ints, Ints]:
    """Return the fields of `Features`, from the tokens and symbols of a batch."""
    offsets = np.empty(len(token_offsets), np.int64)
    codes = np.empty(3 * len(hashes) + _MAX_FEATURES_PER_SYMBOL * len(symbols), np.int64)
    recent_hashes = np.zeros(1024, np.int64)
    count = offsets[0] = 0
    for post in range(len(token_offsets) - 1):
        start, end = token_offsets[post], count
        length = min(token_offsets[post + 1] - start, MAX_TOKENS)
        for first in range(length):
            gram = to_int64(0)
            for last in range(first, min(first + 3, length)):
                gram = extend_hash(gram, to_int64(hashes[start + last]))
                codes[end] = (
                    (gram >> 32) & _VALUE_BITS | first << _FIRST_SHIFT | last << _LAST_SHIFT
                )
                end += 1
        if symbol_offsets[post + 1] > symbol_offsets[post]:
            end = _add_symbolic(
                symbols[symbol_offsets[post] : symbol_offsets[post + 1]], codes, end
            )
        for index in range(count, end):  # deduplicates, except after a collision
            code = codes[count] = codes[index]
            entry = (post + 1) << 32 | code & _VALUE_BITS
            count += recent_hashes[code & 1023] != entry
            recent_hashes[code & 1023] = entry
        offsets[post + 1] = count
    return offsets, codes[:count]


@kernel
def _add_symbolic(row: Ints, codes: Ints, count: int) -> int:
    """Write the features of the symbols in `row` from `codes[count]`, and return the new count."""
    for index in range(len(row)):
        count = _add_ngrams(row, index, codes, count)
        if HEALTH <= row[index] & _VALUE_BITS <= CLASS_BITS:
            count = _add_neighbors(row, index, codes, count)
            count = _add_left_context(row, index, codes, count)
    return count


@kernel
def _add_ngrams(row: Ints, first: int, codes: Ints, count: int) -> int:
    """Add the n-grams from `row[first]` that have a health class, exact and generalized."""
    exact, general, max_class = to_int64(_NGRAM), to_int64(_NGRAM), 0
    for last in range(first, min(first + _MAX_NGRAM, len(row))):
        value = row[last] & _VALUE_BITS
        exact, general = extend_hash(exact, value), extend_hash(general, _generalize_class(value))
        max_class = max(max_class, value if value <= CLASS_BITS else 0)
        codes[count] = _encode_feature(exact, row[first], row[last])
        count += max_class >= HEALTH
        codes[count] = _encode_feature(general, row[first], row[last])
        count += max_class >= INFECTION
    return count


@kernel
def _add_neighbors(row: Ints, index: int, codes: Ints, count: int) -> int:
    """Pair `row[index]` with nearby symbols in its clause, and with classes further away."""
    value = row[index] & _VALUE_BITS
    for side, step, window in (_BEFORE, -1, _LEFT_WINDOW), (_AFTER, 1, _RIGHT_WINDOW):
        for distance in range(1, _CLASS_WINDOW + 1):
            neighbor = index + step * distance
            if not 0 <= neighbor < len(row):
                break
            other, first, last = (
                row[neighbor] & _VALUE_BITS,
                row[min(index, neighbor)],
                row[max(index, neighbor)],
            )
            codes[count] = (
                _encode_feature(extend_hash(extend_hash(side, other), value), first, last) | _SKIPS
            )
            count += distance <= window
            codes[count] = (
                _encode_feature(
                    extend_hash(extend_hash(to_int64(_AROUND), other), value), first, last
                )
                | _SKIPS
            )
            count += other <= CLASS_BITS
            window = window if other >= PEOPLE else 0
    return count


@kernel
def _add_left_context(row: Ints, index: int, codes: Ints, count: int) -> int:
    """Combine `row[index]` with the preceding classes, and with the last person mentioned."""
    value = row[index] & _VALUE_BITS
    context, remaining, subject = to_int64(_LEFT_CONTEXT), _CONTEXT_LENGTH, 0
    for neighbor in range(index - 1, -1, -1):
        other = row[neighbor] & _VALUE_BITS
        if remaining and other <= CLASS_BITS:
            context = extend_hash(context, other)
            codes[count] = (
                _encode_feature(
                    extend_hash(context, _generalize_class(value)), row[neighbor], row[index]
                )
                | _SKIPS
            )
            count += 1
            remaining = remaining - 1 if other >= PEOPLE else 0
        if not subject and PEOPLE <= other < CONTEXT:
            subject = neighbor
    person = extend_hash(to_int64(_SUBJECT), row[subject] & _VALUE_BITS)
    for condition in value, _generalize_class(value):
        codes[count] = (
            _encode_feature(extend_hash(person, condition), row[subject or index], row[index])
            | _SKIPS
        )
        count += 1
    return count


@kernel
def _generalize_class(value: int) -> int:
    return _ANY_INFECTION if INFECTION <= value <= CLASS_BITS else value


@kernel
def _encode_feature(sequence: int, first: int, last: int) -> int:
    return (sequence >> 32) & _VALUE_BITS | first & _FIRST_BITS | last & _LAST_BITS | _SYMBOLIC
