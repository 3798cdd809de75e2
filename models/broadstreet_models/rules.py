"""The parameters that define sickness, encounters and risk. docs/rules.md explains each."""

from typing import NamedTuple

HOUR_S = 3600
DAY_S = 24 * HOUR_S


class Curves(NamedTuple):
    """The risk curves of Sadilek, Kautz and Silenzio (2012), and the levels' thresholds."""

    encounter_scale: float = 0.011
    encounter_rate: float = 0.055
    friend_scale: float = 0.003
    friend_rate: float = 0.413
    elevated: float = 0.022
    high: float = 0.10


class Rules(NamedTuple):
    """The cell size, and the durations of slacks, sickness and the window."""

    cell_m: float = 100.0
    slacks_s: tuple[int, int, int] = (HOUR_S, 4 * HOUR_S, 12 * HOUR_S)
    sick_s: int = 2 * DAY_S
    window_s: int = DAY_S
    alert_level: int = 1  # the lowest level that raises an alert, as an index of `risk.LEVELS`

    @property
    def visit_retention_s(self) -> int:
        """How long a visit is needed: the window, the widest slack, and a day for outcomes."""
        return self.window_s + self.slacks_s[-1] + DAY_S

    @property
    def report_retention_s(self) -> int:
        """How long a sick report is needed: until the last visit that it covers expires."""
        return self.visit_retention_s + self.sick_s
