"""Normalizes a batch of posts into hashed words, in one pass over its bytes.

As in Sadilek, Kautz and Silenzio (2012), text is lower-cased, punctuation and mentions go, and a
hashtag's word stays. Beyond that, a link is one word, each emoji is a word, and no letter repeats
more than twice.

>>> split_words("@ana I'm SOOOO #sick 🤒 http://t.co/x")
['im', 'soo', 'sick', '🤒', '<link>']
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from broadstreet_models.arrays import Bytes, Ints
from broadstreet_models.jit import kernel, to_int64

Hashes = NDArray[np.uint32]

NO_PAUSE, PAUSE, QUESTION = 0, 1, 2
LINK = "<link>"

# Byte classes. The first three equal the pause value that they give the preceding word.
_GAP, _STOP, _QUESTION_MARK, _LETTER, _QUOTE, _MENTION, _MULTIBYTE, _EMOJI, _END = range(9)
_SEPARATOR_BYTE = 0xFF  # never occurs in UTF-8
_SEPARATOR = bytes([_SEPARATOR_BYTE])
_LINK_HASH = 1
_FNV_START, _FNV_PRIME = 0x811C9DC5, 0x01000193


class Tokens(NamedTuple):
    """The words of post `p` are rows `offsets[p]` to `offsets[p + 1]`."""

    offsets: Ints
    hashes: Hashes
    pauses: Bytes  # the punctuation after each word
    starts: Hashes  # where each word begins and ends in the batch's bytes
    ends: Hashes


def tokenize(texts: Sequence[str]) -> Tokens:
    """Return the tokens of `texts`, which may be any strings. Posts do not affect each other."""
    return Tokens(*tokenize_encoded(encode_texts(texts), len(texts)))


def split_words(text: str) -> list[str]:
    """Return the tokens of `text` as normalized strings."""
    data, tokens = encode_texts([text]).tobytes(), tokenize([text])
    return [
        LINK if word == _LINK_HASH else _normalize_word(data[start:end])
        for word, start, end in zip(tokens.hashes, tokens.starts, tokens.ends, strict=True)
    ]


def _normalize_word(word: bytes) -> str:
    normalized = re.sub("'(?!l)", "", word.lower().decode().replace("\u2019", "'"))
    return re.sub(r"([a-z])\1\1+", r"\1\1", normalized)


def encode_texts(texts: Sequence[str]) -> Bytes:
    """Return `texts` as UTF-8, each followed by the separator byte."""
    try:
        parts = list(map(str.encode, texts))
    except UnicodeEncodeError:  # a lone surrogate; passing `errors` to every call is slower
        parts = [text.encode(errors="replace") for text in texts]
    parts.append(_SEPARATOR * 4)  # lets the loop look ahead without checking bounds
    return np.frombuffer(_SEPARATOR.join(parts), np.uint8)


def _build_byte_classes() -> Bytes:
    byte_classes = np.full(256, _GAP, np.uint8)
    byte_classes[[byte for byte in range(128) if chr(byte).isalnum()]] = _LETTER
    byte_classes[0x80:] = _LETTER
    for members, byte_class in (
        (b".,!;:()\n", _STOP),
        (b"?", _QUESTION_MARK),
        (b"'", _QUOTE),
        (b"@", _MENTION),
        (b"\xc2\xe2\xef", _MULTIBYTE),
        (b"\xf0", _EMOJI),
        (_SEPARATOR, _END),
    ):
        byte_classes[list(members)] = byte_class
    return byte_classes


_BYTE_CLASSES = _build_byte_classes()
_FOLDED = np.frombuffer(bytes(range(256)).lower(), np.uint8) * (_BYTE_CLASSES == _LETTER)
"""Maps a letter byte to lower case, and any other byte to 0."""


@kernel
def skip_posts(data: Bytes, index: int, post_count: int) -> int:
    """Return the index in `data` that is `post_count` posts after `index`."""
    while post_count:
        post_count -= data[np.uint64(index)] == _SEPARATOR_BYTE
        index += 1
    return index


@kernel
def tokenize_encoded(data: Bytes, post_count: int) -> tuple[Ints, Hashes, Bytes, Hashes, Hashes]:
    """Return the fields of `Tokens` for the `post_count` posts in `data`."""
    capacity = len(data) // 2 + 1
    offsets = np.empty(post_count + 1, np.int64)
    hashes, pauses = np.empty(capacity, np.uint32), np.empty(capacity, np.uint8)
    starts, ends = np.empty(capacity, np.uint32), np.empty(capacity, np.uint32)
    index, count, post, offsets[0] = to_int64(0), 0, 0, 0
    while post < post_count:
        start, byte_class, word = index, _BYTE_CLASSES[data[index]], -1
        if byte_class == _LETTER:
            index, word = _read_letters(data, index, to_int64(_FNV_START))
            if data[index] != 0x20:
                index, word = _read_suffix(data, index, word)
        elif byte_class == _MENTION:
            index += 1
            while _BYTE_CLASSES[data[index]] == _LETTER or data[index] == 0x5F:
                index += 1
        elif _MULTIBYTE <= byte_class <= _EMOJI:
            index, word = _read_symbol(data, index)
        else:
            index += 1
            if byte_class == _END:
                post += 1
                offsets[post] = count
            elif byte_class <= _QUESTION_MARK and count > offsets[post]:
                pauses[count - 1] = max(byte_class, pauses[count - 1])
        if word >= 0:
            hashes[count], pauses[count], starts[count], ends[count] = word, NO_PAUSE, start, index
            count += 1
            index += data[index] == 0x20
    return offsets, hashes[:count], pauses[:count], starts[:count], ends[:count]


@kernel
def _read_letters(data: Bytes, index: int, word: int) -> tuple[int, int]:
    """Return where the letters from `index` end, and the hash `word` extended with them."""
    last = before_last = 0
    while True:
        letter = _FOLDED[data[np.uint64(index)]]  # unsigned, to skip the test for a negative index
        if not letter:
            return index, word
        if (letter ^ last) | (letter ^ before_last) or not 0x61 <= letter <= 0x7A:
            word = _hash_byte(word, letter)
        index, last, before_last = index + 1, letter, last


@kernel
def _read_suffix(data: Bytes, index: int, word: int) -> tuple[int, int]:
    """Continue `_read_letters` past an apostrophe at `index`, or to the end of a link."""
    while True:
        is_curly = data[index] == 0xE2 and data[index + 1] == 0x80 and data[index + 2] == 0x99
        next_index = index + (3 if is_curly else 1)
        if not ((is_curly or data[index] == 0x27) and _FOLDED[data[next_index]]):
            break
        if _FOLDED[data[next_index]] == 0x6C:  # "I'm" is "im", but "I'll" must not become "ill"
            word = _hash_byte(word, np.uint8(0x27))
        index, word = _read_letters(data, next_index, word)
    if data[index] == 0x3A and data[index + 1] == 0x2F and data[index + 2] == 0x2F:  # "://"
        while 0x20 < data[index] < 0x7F:
            index += 1
        word = _LINK_HASH
    return index, word


@kernel
def _read_symbol(data: Bytes, index: int) -> tuple[int, int]:
    """Return where the character at `index` ends, and its hash if it is an emoji, else -1."""
    lead = data[index]
    width = 2 if lead == 0xC2 else 4 if lead == 0xF0 else 3
    if lead != 0xF0 and not (lead == 0xE2 and 0x98 <= data[index + 1] <= 0x9E):
        return index + width, -1
    word = to_int64(_FNV_START)
    for offset in range(width):
        word = _hash_byte(word, data[index + offset])
    return index + width, word


@kernel
def _hash_byte(word: int, byte: np.uint8) -> int:
    return ((word ^ int(byte)) * _FNV_PRIME) & 0xFFFFFFFF
