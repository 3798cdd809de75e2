"""The arrays of the exposure index. Rows refer to each other by index, in linked lists.

A fact is inserted into its linked lists once the stream time reaches it.
"""

import mmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from broadstreet_models.arrays import Bools, Ints, Records

END = -1
"""Terminates a linked list."""
NEVER = np.iinfo(np.int64).max
DELETED = -1
"""In `post`, a withdrawn or duplicate fact. In `reporter`, a removed link."""
RECOVERY_CELL = END - 1
"""In `cell`, a recovery. A report has END, and an onset this minus its length in seconds."""
SEVERAL = -2
"""In `sick_visitor`, more than one user."""

BLOCK_SIZE = 64
"""Users are scheduled in blocks, so that finding those who are due is cheap when few are."""

FACT = np.dtype(
    [
        ("time", "i8"),
        ("post", "i8"),
        ("user", "i4"),
        ("cell", "i4"),  # negative if the fact is no visit: `Facts.cell` minus REPORT, plus END
        ("next_of_user", "i4"),  # in the user's list of visits, or of other facts; newest first
        ("next_of_cell", "i4"),  # newest first
    ],
    align=True,
)
USER = np.dtype(
    [
        ("digest", "i8"),
        ("sick_until", "i8"),  # when the sickness from the newest report ends, or 0
        ("first_visit", "i4"),
        ("first_report", "i4"),
        ("first_friend_link", "i4"),  # links in which this user is the `friend`
        ("first_contact_link", "i4"),  # links in which this user is the `reporter`
        ("cursor", "i4"),  # temporary, END between uses
        ("run_index", "i4"),  # temporary: the user's last entry in the run being written
    ],
    align=True,
)
CELL = np.dtype(
    [
        ("changed_since", "i8"),  # the earliest sick visit gained or lost in this step, or NEVER
        ("min_visit_time", "i8"),  # temporary: one user's visits to this cell in one hour
        ("max_visit_time", "i8"),
        ("first_visit", "i4"),
        ("cursor", "i4"),  # temporary, END between uses
        ("run_start", "i4"),  # the cell's slice of `SickVisitRuns`
        ("run_stop", "i4"),
        ("sick_visitor", "i4"),  # the only user in the run, SEVERAL, or END if it is empty
    ],
    align=True,
)
LINK = np.dtype(
    [("reporter", "i4"), ("friend", "i4"), ("next_of_reporter", "i4"), ("next_of_friend", "i4")]
)
"""While `reporter` is sick, they count in the `sick_friends` of `friend`, who is their contact."""

DEFAULT_USER = np.array((0, 0, END, END, END, END, END, END), USER)
DEFAULT_CELL = np.array((NEVER, 0, NEVER, END, END, 0, 0, END), CELL)


class SickVisitRuns(NamedTuple):
    """Visits made while sick: a contiguous run for each cell, newest first. Append-only."""

    time: Ints
    user: NDArray[np.int32]
    previous_index: NDArray[np.int32]  # of the same user's previous entry in the run, or END
    size: Ints  # one element: the index at which the next run starts


class Tables(NamedTuple):
    """The arrays that kernels read and write."""

    facts: Records
    is_sick_visit: Bools  # parallel to `facts`
    users: Records
    states: Records  # parallel to `users`
    due: Ints  # parallel to `users`: the earliest time at which a state can change
    block_due: Ints  # the minimum of each block of `due`
    cells: Records
    cell_buffer: NDArray[np.int32]  # temporary, with room for every cell's index
    links: Records
    runs: SickVisitRuns


def ensure_capacity(
    array: NDArray[Any], size: int, fill_value: object = None, *, used_count: int | None = None
) -> NDArray[Any]:
    """Return `array` if it has `size` rows, else a longer copy padded with `fill_value` or 0.

    With `used_count`, only that many rows are copied.
    """
    if size <= len(array):
        return array
    # Anonymous pages use no memory until they are written, and are unmapped with the array.
    spare_count = size if fill_value is None else size // 4
    pages = mmap.mmap(-1, (size + spare_count + 1024) * array.itemsize, mmap.MAP_PRIVATE)
    pages.write(array[:used_count].view(np.uint8).data)
    larger = np.frombuffer(pages, array.dtype)
    if fill_value is not None:
        larger[len(array) :] = fill_value
    return larger
