"""The syndromes that sick posts are grouped by."""

from enum import IntEnum


class Syndrome(IntEnum):
    """Stored state holds the value. Input and output hold the name in lower case."""

    UNSPECIFIED = 0
    RESPIRATORY = 1
    GASTROINTESTINAL = 2


SYNDROME_NAMES = tuple(syndrome.name.lower() for syndrome in Syndrome)
"""The public name of each syndrome, indexed by its value."""
