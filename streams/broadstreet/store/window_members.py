"""Formatting the members of the windows: `<user> <post> <time>`."""

import numpy as np

from broadstreet_models.arrays import Bytes, Ints
from broadstreet_models.exposure.facts import Facts
from broadstreet_models.jit import kernel

_NEWLINE, _SPACE, _MINUS, _ZERO = b"\n -0"
_MAX_NUMBERS_BYTES = 2 * len(f" {-1 << 63}")


def format_members(facts: Facts, rows: Ints) -> list[str]:
    """Return the member for each of `rows` of `facts`, which must be distinct.

    >>> facts = Facts(["ana", "ben"], *np.array([[5, 5], [60, 0], [7, -120]]))
    >>> format_members(facts, np.array([1, 0]))
    ['ben -120 0', 'ana 7 60']
    """
    users = np.frombuffer("\n".join(["", *facts.user, ""]).encode(), np.uint8)  # no id has one
    numbers = np.column_stack([facts.post[rows], facts.time[rows]])
    lines = _write_lines(users, np.flatnonzero(users == _NEWLINE), rows, numbers)
    return str(lines, "utf-8").split("\n")[1:]


@kernel
def _write_lines(users: Bytes, bounds: Ints, rows: Ints, numbers: Ints) -> Bytes:
    """Return a newline, the user at `bounds[row]` and that row's `numbers`, for each of `rows`."""
    text = np.empty(len(users) + len(rows) * _MAX_NUMBERS_BYTES, np.uint8)
    offset, ten = len(text), np.uint64(10)
    for index in range(len(rows) - 1, -1, -1):  # backwards, as digits come lowest first
        for column in (1, 0):
            number, stop = np.uint64(abs(numbers[index, column])), offset
            while number or offset == stop:
                offset -= 1
                text[offset] = _ZERO + number % ten
                number //= ten
            if numbers[index, column] < 0:
                offset -= 1
                text[offset] = _MINUS
            offset -= 1
            text[offset] = _SPACE
        for source in range(bounds[rows[index] + 1] - 1, bounds[rows[index]] - 1, -1):
            offset -= 1
            text[offset] = users[source]
    return text[offset:]
