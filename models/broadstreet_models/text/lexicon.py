"""Word classes, as a hash table that feature extraction reads and a model file stores."""

import tomllib
from pathlib import Path

import numpy as np

from broadstreet_models.jit import kernel
from broadstreet_models.text.tokenizer import Hashes, split_words, tokenize

_ENTRY_COUNT, _PREFILTER_BITS = 1 << 13, 1 << 17
TABLE_SIZE = _ENTRY_COUNT + _PREFILTER_BITS // 32

# A class is a number below 128. Each of these starts a range. 0 is no class.
FILLER = 1
PEOPLE = 8
CONTEXT = 16
HEALTH = 64
INFECTION = 96
CLASS_BITS = 0x7F
CONTINUES = 0x80
"""Set on an entry that is a prefix of a longer phrase."""


def read_lexicon() -> Hashes:
    """Return the hash table for lexicon.toml.

    An entry is 24 bits of a phrase's hash, then a class byte. A prefilter follows the entries: a
    bit for one word of each health phrase, which lets most posts skip the lookups.
    """
    config = tomllib.loads(Path(__file__).with_name("lexicon.toml").read_text("utf-8"))
    classes = {FILLER: config["filler"]}
    groups = {"people": PEOPLE, "context": CONTEXT, "health": HEALTH, "infection": INFECTION}
    for group, first in groups.items():
        classes.update(enumerate(config[group].values(), first))
    table = np.zeros(TABLE_SIZE, np.uint32)
    health_phrases = []
    for word_class, phrases in classes.items():
        for phrase in phrases.split(","):
            _insert_phrase(table, tokenize([phrase]).hashes.tolist(), word_class)
            if word_class >= HEALTH:
                health_phrases.append(split_words(phrase))
    for word in tokenize(_select_prefilter_words(health_phrases)).hashes.tolist():
        table[_ENTRY_COUNT + word % _PREFILTER_BITS // 32] |= 1 << word % 32
    return table


def is_valid_table(table: Hashes) -> bool:
    return len(table) == TABLE_SIZE and not table[:_ENTRY_COUNT].all()


def _select_prefilter_words(phrases: list[list[str]]) -> list[str]:
    """Return a small set with one word of each of `phrases`, preferring long (rare) words."""
    selected: set[str] = set()
    for phrase in sorted(phrases, key=len):
        if selected.isdisjoint(phrase):
            selected.add(max(phrase, key=len))
    return list(selected)


def _insert_phrase(table: Hashes, hashes: list[int], word_class: int) -> None:
    phrase = 0
    for length, word in enumerate(hashes, 1):
        phrase = extend_hash(phrase, word)
        index = find_entry(table, phrase)
        entry = _get_tag(phrase) | int(table[index]) & 0xFF
        table[index] = (
            entry | CONTINUES if length < len(hashes) else entry & ~CLASS_BITS | word_class
        )


@kernel
def extend_hash(sequence: int, item: int) -> int:
    """Return the 64-bit hash of `sequence` followed by `item`. The high bits are best mixed."""
    # Unsigned, as the compiler may assume that a signed product never overflows.
    bits = np.uint64(sequence)
    mixed = (bits ^ (bits >> np.uint64(29))) + np.uint64(item)
    return int(np.int64(mixed * np.uint64(0x2545F4914F6CDD1D)))


@kernel
def _get_tag(phrase: int) -> int:
    return (phrase >> 16) & 0xFFFFFF00


@kernel
def find_entry(table: Hashes, phrase: int) -> int:
    """Return the index of `phrase` in `table`, or of an empty entry, which must exist."""
    index = (phrase >> 48) & (_ENTRY_COUNT - 1)
    while table[index] != 0 and table[index] & 0xFFFFFF00 != _get_tag(phrase):
        index = (index + 1) & (_ENTRY_COUNT - 1)
    return index


@kernel
def check_prefilter(table: Hashes, word: int) -> int:
    """Return 1 if the token hash `word` may be part of a health phrase, else 0."""
    return int(table[_ENTRY_COUNT + ((word & (_PREFILTER_BITS - 1)) >> 5)] >> (word & 31) & 1)
