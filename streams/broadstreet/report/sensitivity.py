"""Repeats a replay over cell sizes and contagious durations, and fits the curves for each slack."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

from broadstreet.report.summary import get_verdicts
from broadstreet.report.tables import Table
from broadstreet.settings import Settings
from broadstreet.store.census import read_census
from broadstreet.store.connection import Store
from broadstreet_models.analysis.curve_fit import fit_curves

type Replay = Callable[[Settings, Callable[[Store], None]], object]
"""Replays the input under some settings, and passes the resulting store to the callback."""

_HEADINGS = (
    *("cell_m", "sick_days", "slack_hours"),
    *("encounters", "encounter_rate", "encounter_rate_low", "encounter_rate_high"),
    *("sick_friends", "friend_rate", "friend_rate_low", "friend_rate_high"),
)


def analyse_sensitivity(
    settings: Settings, cells_m: Sequence[float], sick_days: Sequence[float], replay: Replay
) -> Table:
    """Return a row for each of `cells_m`, `sick_days` and the slacks of `settings`.

    Raises `UserError` before the first replay if a combination is invalid.
    """
    variants = [
        settings.replace(cell_m=cell_m, sick_hours=24 * days)
        for cell_m, days in product(cells_m, sick_days)
    ]
    rows: list[Sequence[object]] = []
    for variant in variants:
        replay(variant, lambda store: rows.extend(_fit_slacks(store)))
    return Table(_HEADINGS, rows)


def _fit_slacks(store: Store) -> Iterator[Sequence[object]]:
    settings, census = store.settings, read_census(store)
    for index, hours in enumerate(settings.slack_hours):
        fit = fit_curves(census, index, hours)
        row: list[object] = [settings.cell_m, settings.sick_hours / 24, hours]
        for name, verdict in get_verdicts(fit).items():
            effect = getattr(fit, name, None)
            row += verdict, *(effect.rate if effect else [None] * 3)
        yield row
