"""The sources of labels, and the options for labeling."""

from typing import NamedTuple

SOURCES = ("homes", "model", "lpma")
"""In descending order of accuracy."""
HOMES, MODEL, LPMA = range(len(SOURCES))
RESTARTS = 32


class LabelConfig(NamedTuple):
    """Options for labeling. `restarts` is the number of LPMA's local searches for each user."""

    lpma_only: bool = False
    link_probabilities: tuple[float, float] | None = (
        None  # P_local and P_nonlocal, or None to estimate them
    )
    restarts: int = RESTARTS
    seed: int = 0
