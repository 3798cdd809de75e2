"""Counting at a past time, for the census and the forecast."""

from broadstreet_models.arrays import Ints
from broadstreet_models.exposure.encounter_counts import count_exposures
from broadstreet_models.exposure.sick_visits import set_time
from broadstreet_models.exposure.tables import Tables
from broadstreet_models.jit import kernel
from broadstreet_models.rules import Rules


@kernel
def count_at(
    tables: Tables, rules: Rules, time: int, now: int, user_indexes: Ints, counts: Ints
) -> None:
    """Write the counts of `user_indexes` at `time` to `counts`. `now` is the index's time."""
    facts, _, users, _, _, _, cells, cell_buffer, links, runs = tables
    set_time(tables, rules, time)
    for row, user in enumerate(user_indexes):
        count_exposures(
            facts, users, cells, cell_buffer, links, runs, rules, user, time, counts[row]
        )
    set_time(tables, rules, now)
