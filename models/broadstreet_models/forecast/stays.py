"""Stays: distinct (user, cell, hours ago) triples, each packed into one integer, ascending."""

import numpy as np

from broadstreet_models.arrays import Ints, mark_run_starts
from broadstreet_models.jit import kernel

LOOKBACK_HOURS = 48

_SLOT_BITS = 6
SLOT_MASK = (1 << _SLOT_BITS) - 1
_CELL_MASK = (1 << 28) - 1
_USER_SHIFT = _SLOT_BITS + 28
_NO_CELL = -(1 << 62)


@kernel
def pack_stay(user: int, cell: int, hours_ago: int) -> int:
    """`user` and `cell` are dense indexes. `hours_ago` is below LOOKBACK_HOURS."""
    return user << _USER_SHIFT | cell << _SLOT_BITS | hours_ago


@kernel
def unpack_stay(stay: int) -> tuple[int, int, int]:
    """Return the arguments of `pack_stay`."""
    return stay >> _USER_SHIFT, stay >> _SLOT_BITS & _CELL_MASK, stay & SLOT_MASK


def deduplicate_stays(stays: Ints) -> Ints:
    """Sort `stays` in place, and return the distinct ones."""
    stays.sort()
    return stays.compress(mark_run_starts(stays))


@kernel
def find_main_cells(stays: Ints, cell_ids: Ints, user_count: int) -> Ints:
    """Return the id of the cell with each user's most stays. The highest id wins a tie."""
    main_cells, max_counts = np.full(user_count, _NO_CELL), np.zeros(user_count, np.int64)
    count = 0
    for index, stay in enumerate(stays):
        user, cell, _ = unpack_stay(stay)
        count = count + 1 if index and stay ^ stays[index - 1] <= SLOT_MASK else 1
        if count > max_counts[user] or (
            count == max_counts[user] and cell_ids[cell] > main_cells[user]
        ):
            max_counts[user], main_cells[user] = count, cell_ids[cell]
    return main_cells
