"""Dense integer indexes for ids."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from broadstreet_models.arrays import Ints, Strings, hash_values, take_items
from broadstreet_models.jit import kernel

_ABSENT = -1
_MULTIPLIER = 0x5851F42D4C957F2D  # spreads keys that share their low bits


class KeyIndex:
    """Assigns indexes from 0 to 64-bit keys, in the order in which they are first seen.

    >>> KeyIndex(np.array([-1])).intern(np.array([-2, -1, -2])).tolist()
    [1, 0, 1]
    """

    def __init__(self, keys: Ints | None = None) -> None:
        self._count = 0
        self._keys = np.empty(0, np.int64)  # by index, with spare capacity
        self._table = np.full(1, _ABSENT, np.int32)  # a hash table of indexes
        if keys is not None:
            self.intern(keys)

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> Ints:
        """Every key, by index."""
        return self._keys[: self._count]

    def intern(self, keys: Ints) -> Ints:
        """Return the index of each of `keys`, assigning new ones as needed."""
        if (max_count := self._count + len(keys)) > len(self._keys):
            old_keys, capacity = self.keys, 1 << max_count.bit_length()
            self._keys = np.empty(capacity, np.int64)
            self._table = np.full(2 * capacity, _ABSENT, np.int32)
            _probe_table(self._table, self._keys, old_keys, 0)
        indexes = _probe_table(self._table, self._keys, np.ascontiguousarray(keys), self._count)
        self._count = int(indexes.max(initial=self._count - 1)) + 1
        return indexes

    def find_indexes(self, keys: Ints) -> Ints:
        """Return the indexes of those `keys` that have one."""
        indexes = _probe_table(self._table, self._keys, keys, _ABSENT)
        return indexes.compress(indexes != _ABSENT)


class Interner:
    """A `KeyIndex` for texts, which are identified by their 64-bit `hash`.

    >>> Interner().intern(["ben", "ana", "ben"]).tolist()
    [0, 1, 0]
    """

    def __init__(self) -> None:
        self._index = KeyIndex()
        self._texts: Strings = np.empty(0, StringDType())  # by index, with spare capacity

    def __len__(self) -> int:
        return len(self._index)

    @property
    def texts(self) -> Strings:
        """Every text, by index."""
        return self._texts[: len(self)]

    def intern(self, texts: Sequence[str]) -> Ints:
        """Return the index of each of `texts`, assigning new ones as needed."""
        start, indexes = len(self), self._index.intern(hash_values(texts))
        if (stop := len(self)) > len(self._texts):
            spare = np.empty(stop + stop // 2 - len(self._texts), StringDType())
            self._texts = np.concatenate([self._texts, spare])
        if stop > start:
            first_rows = np.maximum.accumulate(indexes).searchsorted(np.arange(start, stop))
            self._texts[start:stop] = take_items(texts, first_rows)
        return indexes

    def find_indexes(self, texts: Collection[str]) -> Ints:
        """Return the indexes of those `texts` that have one."""
        return self._index.find_indexes(hash_values(texts))

    def get_texts(self, indexes: Ints) -> list[str]:
        """Return the text at each of `indexes`."""
        texts: list[str] = self.texts[indexes].tolist()
        return texts

    def retain_texts(self, indexes: Ints) -> None:
        """Keep only the texts at the distinct `indexes`, numbered from 0 in that order."""
        self._index, self._texts = KeyIndex(self._index.keys[indexes]), self._texts[indexes]


def factorize_keys(keys: Ints) -> Ints:
    """Return a dense index for each of `keys`, numbered in order of first occurrence."""
    return KeyIndex().intern(keys)


@kernel
def _probe_table(table: NDArray[np.int32], stored_keys: Ints, keys: Ints, next_index: int) -> Ints:
    """Return the index of each of `keys` in `stored_keys`, by linear probing.

    Missing keys are inserted with indexes from `next_index` on, unless that is _ABSENT.
    """
    indexes, mask = np.empty(len(keys), np.int64), len(table) - 1
    for row, key in enumerate(keys):
        slot = (key ^ key >> 32) * _MULTIPLIER >> 32 & mask
        while table[slot] != _ABSENT and stored_keys[table[slot]] != key:
            slot = slot + 1 & mask
        if table[slot] == _ABSENT and next_index != _ABSENT:
            table[slot], stored_keys[next_index] = next_index, key
            next_index += 1
        indexes[row] = table[slot]
    return indexes
