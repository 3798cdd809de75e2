"""Advancing the stream time: scheduling the users whom facts affect, and updating their states."""

import numpy as np

from broadstreet_models import risk
from broadstreet_models.arrays import Ints, Records
from broadstreet_models.exposure.encounter_counts import (
    COUNT_COLUMNS,
    IS_SICK,
    SICK_FRIENDS,
    UNMET,
    count_exposures,
)
from broadstreet_models.exposure.facts import CLEARED, NO_ALERT, RAISED
from broadstreet_models.exposure.linked_lists import (
    insert_into_cell_lists,
    insert_into_user_lists,
    prefetch_visits,
    schedule_update,
)
from broadstreet_models.exposure.sick_visits import rebuild_all_runs, rebuild_run, update_sickness
from broadstreet_models.exposure.tables import BLOCK_SIZE, END, NEVER, Tables
from broadstreet_models.jit import kernel, to_int64
from broadstreet_models.risk import ELEVATED, EXPOSED, HIGH, NONE, SICK
from broadstreet_models.rules import HOUR_S, Curves, Rules

_compute_probability = kernel(risk.compute_probability)


@kernel
def advance(
    tables: Tables,
    rules: Rules,
    curves: Curves,
    resume_at: Ints,
    pending_rows: Ints,
    now: int,
    target: int,
    changed_users: Ints,
    changes: Records,
) -> tuple[int, int, int]:
    """Advance from `now` to `target`, stopping at each full hour at which an update is due.

    `pending_rows` lists the facts that are not yet applied, in time order. Each change is written
    to `changed_users` and `changes`, and the call returns early if another step could overflow
    them. Returns the time reached, the number of facts applied, and the number of changes.
    """
    applied_count = change_count = 0
    while change_count + len(tables.users) <= len(changes):
        next_time = NEVER
        if applied_count < len(pending_rows):
            next_time = tables.facts[pending_rows[applied_count]].time
        for due in tables.block_due:
            next_time = min(next_time, due)
        next_time = min(max(next_time, now + 1), target)
        now = min((next_time + HOUR_S - 1) // HOUR_S * HOUR_S, target)

        first_index = applied_count
        for row in pending_rows[first_index:]:
            if tables.facts[row].time > now:
                break
            applied_count += 1
        _apply_facts(tables, rules, pending_rows[first_index:applied_count], now)
        change_count = _recompute_states(
            tables, rules, curves, resume_at, now, changed_users, changes, to_int64(change_count)
        )
        if now == target:
            break
    return now, applied_count, change_count


@kernel
def _apply_facts(tables: Tables, rules: Rules, rows: Ints, now: int) -> None:
    """Apply the new or withdrawn facts in `rows`, and schedule every user whom they affect."""
    facts, users, cells = tables.facts, tables.users, tables.cells
    due, block_due, cell_buffer = tables.due, tables.block_due, tables.cell_buffer
    insert_into_user_lists(facts, users, rows)
    insert_into_cell_lists(facts, cells, rows)
    for row in rows:
        schedule_update(due, block_due, to_int64(facts[row].user), 0)
    cell_count = update_sickness(tables, rules, rows, now)

    is_full = tables.runs.size[0] + len(facts) > len(tables.runs.time)
    if is_full:
        rebuild_all_runs(tables, rules, now)
    for index in range(cell_count):
        cell = cells[cell_buffer[index]]
        if not is_full:
            rebuild_run(tables, rules, to_int64(cell_buffer[index]), cell.changed_since, now)
        min_time = max(cell.changed_since - rules.slacks_s[2], now - rules.window_s + 1)
        cell.changed_since = NEVER
        visit = cell.first_visit
        while visit != END and facts[visit].time >= min_time:
            schedule_update(due, block_due, to_int64(facts[visit].user), 0)
            visit = facts[visit].next_of_cell


@kernel
def _recompute_states(
    tables: Tables,
    rules: Rules,
    curves: Curves,
    resume_at: Ints,
    now: int,
    changed_users: Ints,
    changes: Records,
    change_count: int,
) -> int:
    """Recompute the states due by `now`, append those that differ, and return `change_count`."""
    facts, _, users, states, due, block_due, cells, cell_buffer, links, runs = tables
    counts, rows = np.empty(COUNT_COLUMNS, np.int64), np.empty(BLOCK_SIZE, np.int64)
    for block in range(len(block_due)):
        if block_due[block] > now:
            continue
        block_due[block] = NEVER
        block_users = range(block * BLOCK_SIZE, min((block + 1) * BLOCK_SIZE, len(users)))
        for user_index in block_users:
            is_due = due[user_index] <= now
            rows[user_index % BLOCK_SIZE] = users[user_index].first_visit if is_due else END
        prefetch_visits(facts, rows[: len(block_users)], now - rules.window_s)
        for user_index in block_users:
            if due[user_index] <= now:
                due[user_index] = resume_at[users[user_index].digest % len(resume_at)]
            if due[user_index] <= now:
                due[user_index] = count_exposures(
                    facts, users, cells, cell_buffer, links, runs, rules, user_index, now, counts
                )
                level = _compute_level(counts, rules, curves)
                if _update_state(states, user_index, counts, level, rules, now):
                    changed_users[change_count] = user_index
                    changes[change_count] = states[user_index]
                    change_count += 1
            block_due[block] = min(block_due[block], due[user_index])
    return change_count


@kernel
def _compute_level(counts: Ints, rules: Rules, curves: Curves) -> int:
    """Return the risk level for `counts`."""
    if counts[IS_SICK]:
        return SICK
    if counts[0] == 0 and counts[SICK_FRIENDS] == 0:
        return NONE
    slack_h = rules.slacks_s[0] / HOUR_S
    probability = _compute_probability(counts[0], counts[SICK_FRIENDS], slack_h, curves)
    if probability >= curves.high:
        return HIGH
    return ELEVATED if probability >= curves.elevated else EXPOSED


@kernel
def _update_state(
    states: Records, user_index: int, counts: Ints, level: int, rules: Rules, now: int
) -> bool:
    """Store `counts` and `level`, opening or closing an episode. Returns whether they differ."""
    state = states[user_index]
    is_same_rank = state.level == level and state.sick_friends == counts[SICK_FRIENDS]
    is_same_rank &= state.encounters[0] == counts[0]
    is_same = is_same_rank and state.sick_friends_unmet == counts[UNMET]
    for slack in range(3):
        is_same &= state.encounters[slack] == counts[slack]
        state.encounters[slack] = counts[slack]
    if is_same:
        return False

    if (state.as_of - 1) // HOUR_S != (now - 1) // HOUR_S:
        state.revision = state.episode = 0
    elif state.alert == CLEARED:
        state.episode += 1
    state.revision += 1
    state.as_of, state.level, state.alert, state.reranked = now, level, NO_ALERT, not is_same_rank
    state.sick_friends, state.sick_friends_unmet = counts[SICK_FRIENDS], counts[UNMET]
    if NONE < level < SICK:
        if level > state.peak and level >= rules.alert_level:
            state.peak, state.alert = level, RAISED
    elif state.peak != NONE:
        state.peak, state.alert = NONE, CLEARED
    return True
