"""Assigns a syndrome to a sick post, from the keyword lists in syndromes.toml."""

import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from broadstreet_models.arrays import Bytes
from broadstreet_models.syndromes import Syndrome
from broadstreet_models.text.tokenizer import tokenize

_KEYWORD_WEIGHTS = {"specific": 3, "suggestive": 1}
_NEGATION_WINDOW = 4  # in tokens


class _Keyword(NamedTuple):
    syndrome: Syndrome
    weight: int


class _Vocabulary(NamedTuple):
    """The lists of syndromes.toml, as token hashes."""

    keywords: dict[tuple[int, ...], _Keyword]
    max_lengths: dict[int, int]  # of the keywords that start with each token
    negations: set[int]
    connectors: set[int]


def classify_syndromes(texts: Sequence[str]) -> Bytes:
    """Return the `Syndrome` value of each of `texts`, which are assumed to be sick posts.

    The syndrome whose keywords weigh most wins, and on a tie the one mentioned first.

    >>> classify_syndromes(["bad cough", "no cough, but throwing up", "so ill"]).tolist()
    [1, 2, 0]
    """
    tokens, syndromes = tokenize(texts), np.zeros(len(texts), np.uint8)
    hashes, pauses, offsets = tokens.hashes.tolist(), tokens.pauses.tolist(), tokens.offsets
    (candidates,) = np.nonzero(np.isin(tokens.hashes, list(_load_vocabulary().max_lengths)))
    for index in np.unique(offsets.searchsorted(candidates, side="right") - 1).tolist():
        start, end = offsets[index : index + 2].tolist()
        totals: Counter[Syndrome] = Counter()
        for keyword in _find_keywords(hashes[start:end], pauses[start:end]):
            totals[keyword.syndrome] += keyword.weight
        if totals:
            syndromes[index] = max(totals, key=totals.__getitem__)
    return syndromes


def _find_keywords(hashes: list[int], pauses: list[int]) -> Iterator[_Keyword]:
    """Yield the longest keyword at each position of one post, unless it is negated."""
    vocabulary, end = _load_vocabulary(), 0
    for start, token in enumerate(hashes):
        if start < end or token not in vocabulary.max_lengths:
            continue
        for stop in range(min(start + vocabulary.max_lengths[token], len(hashes)), start, -1):
            if keyword := vocabulary.keywords.get(tuple(hashes[start:stop])):
                end = stop
                if keyword.weight and not _is_negated(hashes, pauses, start, end):
                    yield keyword
                break


def _is_negated(hashes: list[int], pauses: list[int], start: int, end: int) -> bool:
    """Return whether the keyword at `hashes[start:end]` is as in "no cough" or "cough: no"."""
    vocabulary = _load_vocabulary()
    is_followed = end < len(hashes) and hashes[end] in vocabulary.negations
    if is_followed and (end + 1 == len(hashes) or pauses[end]):
        return True
    for index in reversed(range(max(0, start - _NEGATION_WINDOW), start)):
        if pauses[index]:
            break
        if hashes[index] in vocabulary.negations:
            return True
        if (
            hashes[index] not in vocabulary.connectors
            and (hashes[index],) not in vocabulary.keywords
        ):
            break
    return False


@cache
def _load_vocabulary() -> _Vocabulary:
    config = tomllib.loads(Path(__file__).with_name("syndromes.toml").read_text("utf-8"))
    keywords = dict.fromkeys(_hash_phrases(config["ignored"]), _Keyword(Syndrome.UNSPECIFIED, 0))
    for syndrome in Syndrome.RESPIRATORY, Syndrome.GASTROINTESTINAL:
        for kind, phrases in config[syndrome.name.lower()].items():
            keyword = _Keyword(syndrome, _KEYWORD_WEIGHTS[kind])
            keywords.update(dict.fromkeys(_hash_phrases(phrases), keyword))
    negations, connectors = (
        set(tokenize([config[name]]).hashes.tolist()) for name in ("negations", "connectors")
    )
    max_lengths = {phrase[0]: len(phrase) for phrase in sorted(keywords, key=len)}
    return _Vocabulary(keywords, max_lengths, negations, connectors)


def _hash_phrases(phrases: str) -> list[tuple[int, ...]]:
    """Return the token hashes of each of the comma-separated `phrases`."""
    return [tuple(tokenize([phrase]).hashes.tolist()) for phrase in phrases.split(",")]
