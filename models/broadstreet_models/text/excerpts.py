"""The sentence model's input: the words of a post around its strongest feature, as token ids."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from broadstreet_models.arrays import search_sorted
from broadstreet_models.text.features import Weights, extract_features
from broadstreet_models.text.tokenizer import PAUSE, Hashes, tokenize

type Excerpt = tuple[int, ...]

SPECIAL_TOKENS = ("[PAD]", ".", "?", "[CLS]", "[SEP]", "[UNK]")
"""Ids from 0. The first three equal the tokenizer's pause values. Words follow the last."""
_START, _END, UNKNOWN = 3, 4, 5

_MAX_WORDS, _WORDS_BEFORE = 24, 14
MAX_EXCERPT_LENGTH = 2 * _MAX_WORDS + 2


def extract_excerpts(
    texts: Sequence[str], lexicon: Hashes, weights: Weights, vocabulary: Hashes
) -> list[Excerpt]:
    """Return an excerpt for each of `texts`, each of which must have a word.

    `lexicon` and `weights` are the linear model's. `vocabulary` holds sorted word hashes.
    """
    tokens, features = tokenize(texts), extract_features(texts, lexicon)
    indices, is_known = search_sorted(vocabulary, tokens.hashes)
    ids = np.where(is_known, indices + len(SPECIAL_TOKENS), UNKNOWN)
    pairs = np.column_stack([ids, tokens.pauses])
    feature_weights, last_words, excerpts = weights[features.slots], features.last_words, []
    for (start, end), bounds in zip(
        pairwise(tokens.offsets.tolist()), pairwise(features.offsets.tolist()), strict=True
    ):
        strongest = start + last_words[bounds[0] + feature_weights[slice(*bounds)].argmax()]
        first = max(start, min(strongest - _WORDS_BEFORE, end - _MAX_WORDS))
        rows = pairs[first : min(first + _MAX_WORDS, end)]
        sequence = rows[rows > 0].tolist()
        excerpts.append((_START, *sequence[: -1 if sequence[-1] == PAUSE else None], _END))
    return excerpts
