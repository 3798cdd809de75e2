"""Type aliases and helpers for numpy columns."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence, Set
from functools import reduce
from operator import iadd
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Texts = NDArray[np.bytes_]
"""Byte strings, padded with NULs to one width."""
Strings = NDArray[Any]
"""Of `StringDType`: text with no `str` objects, many of which would fragment the heap."""
Records = NDArray[np.void]
"""A structured array. Its dtype is named wherever one is passed."""

_encode_lines = msgspec.json.Encoder().encode_lines


def iter_groups(labels: Ints) -> Iterator[tuple[int, Ints]]:
    """Yield each value in `labels`, which are small and not negative, with its row indexes."""
    counts = np.bincount(labels)
    # numpy's stable sort is a radix sort for types of up to 16 bits.
    order = np.argsort(labels.astype(np.min_scalar_type(len(counts))), kind="stable")
    start = 0
    for label, count in enumerate(counts.tolist()):
        if count:
            yield label, order[start : start + count]
            start += count


def take_items[T](items: Sequence[T], indexes: Ints) -> list[T]:
    """Return the item at each of `indexes`."""
    if 4 * len(indexes) <= len(items):  # too few to repay the conversion to an array
        return list(map(items.__getitem__, indexes.tolist()))
    taken: list[T] = np.fromiter(items, object, len(items)).take(indexes).tolist()
    return taken


def format_integers(values: Ints) -> list[str]:
    """Return `str` of each of `values`, several times faster."""
    return _encode_lines(values.tolist()).decode().split()


def join_lists[T](parts: Iterable[list[T]]) -> list[T]:
    """Concatenate `parts`, faster than `itertools.chain` does."""
    return reduce(iadd, parts, [])


def join_records(parts: Iterable[Records], dtype: np.dtype[np.void]) -> Records:
    """Concatenate `parts` as bytes. `np.concatenate` would copy them one field at a time."""
    buffers = [np.empty(0, np.uint8), *(part.view(np.uint8) for part in parts)]
    return np.concatenate(buffers).view(dtype)


def hash_values(values: Collection[Hashable]) -> Ints:
    """Return the `hash` of each of `values`, which is valid in this process only."""
    return np.fromiter(map(hash, values), np.int64, len(values))


def mark_run_starts(values: NDArray[np.integer]) -> Bools:
    """Return True for the first of `values`, and for each that differs from its predecessor."""
    is_start = np.ones(len(values), np.bool_)
    is_start[1:] = values[1:] != values[:-1]
    return is_start


def search_sorted(
    sorted_keys: NDArray[np.integer], keys: NDArray[np.integer]
) -> tuple[Ints, Bools]:
    """Return the insertion index of each of `keys` in `sorted_keys`, and whether it is there."""
    indices = np.searchsorted(sorted_keys, keys)
    if not len(sorted_keys):
        return indices, np.zeros(len(keys), np.bool_)
    return indices, sorted_keys.take(indices, mode="clip") == keys


def is_member(values: Ints, members: Set[int]) -> Bools:
    """Return which of `values` are in `members`."""
    if not members:
        return np.zeros(len(values), np.bool_)
    return np.fromiter(map(members.__contains__, values.tolist()), np.bool_, len(values))
