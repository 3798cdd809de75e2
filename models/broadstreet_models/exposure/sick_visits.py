"""Which visits were made while sick, and each cell's run of them.

Both are updated from the earliest change onwards, so the cost of a post does not grow with the
number of sick posts before it.
"""

from broadstreet_models.arrays import Ints, Records
from broadstreet_models.exposure.linked_lists import schedule_update
from broadstreet_models.exposure.tables import (
    DELETED,
    END,
    NEVER,
    RECOVERY_CELL,
    SEVERAL,
    SickVisitRuns,
    Tables,
)
from broadstreet_models.jit import kernel, to_int64
from broadstreet_models.rules import HOUR_S, Rules


@kernel
def compute_sick_until(facts: Records, row: int, time: int, sick_s: int) -> int:
    """Return when the sickness from the facts up to `time` ends, or 0 if there is none.

    `row` starts a user's list of reports. A recovery does not end a report of the same second.
    """
    while row != END and (facts[row].time > time or facts[row].post == DELETED):
        row = facts[row].next_of_user
    newest_row = row
    while row != END and facts[row].time == facts[newest_row].time:
        if facts[row].cell != RECOVERY_CELL and facts[row].post != DELETED:
            return int(facts[row].time + sick_s)
        row = facts[row].next_of_user
    return 0


@kernel
def update_sickness(tables: Tables, rules: Rules, rows: Ints, now: int) -> int:
    """Update `sick_until` and `is_sick_visit` for the authors of `rows`.

    Schedules the contacts of each author who falls sick or will recover earlier. Lists the cells
    that gained or lost a sick visit in `tables.cell_buffer`, and returns their number.
    """
    facts, users, links = tables.facts, tables.users, tables.links
    for row in rows:
        # `cursor` gets the author's fact that reaches back furthest, so one pass covers them all.
        author = users[facts[row].user]
        if author.first_report != END and (
            author.cursor == END
            or _get_start_time(facts, row) < _get_start_time(facts, to_int64(author.cursor))
        ):
            author.cursor = row

    cell_count = to_int64(0)
    for row in rows:
        user_index = to_int64(facts[row].user)
        author = users[user_index]
        if author.cursor != row:
            continue
        author.cursor = END
        sick_until = compute_sick_until(facts, to_int64(author.first_report), now, rules.sick_s)
        if sick_until < author.sick_until or author.sick_until <= now < sick_until:
            link = author.first_contact_link
            while link != END:
                schedule_update(tables.due, tables.block_due, to_int64(links[link].friend), 0)
                link = links[link].next_of_reporter
        author.sick_until = sick_until
        since = _get_start_time(facts, row)
        cell_count = _update_visits(tables, rules, user_index, since, now, cell_count)
    return cell_count


@kernel
def set_time(tables: Tables, rules: Rules, time: int) -> None:
    """Set every user's sickness, and each cell's run, to what the facts up to `time` give."""
    facts = tables.facts
    for user_index, user in enumerate(tables.users):
        row = to_int64(user.first_report)
        if row != END:
            user.sick_until = compute_sick_until(facts, row, time, rules.sick_s)
        # Only an onset changes visits that precede it.
        while row != END and facts[row].cell >= RECOVERY_CELL:
            row = facts[row].next_of_user
        if row != END:
            cell_count = _update_visits(
                tables, rules, user_index, to_int64(-NEVER), time, to_int64(0)
            )
            for index in range(cell_count):
                tables.cells[tables.cell_buffer[index]].changed_since = NEVER
    rebuild_all_runs(tables, rules, time)


@kernel
def _get_start_time(facts: Records, row: int) -> int:
    """Return the earliest time that the fact in `row` affects, which for an onset is that."""
    return int(facts[row].time + min(0, facts[row].cell - RECOVERY_CELL))


@kernel
def _update_visits(
    tables: Tables, rules: Rules, user_index: int, since: int, now: int, cell_count: int
) -> int:
    """Set `is_sick_visit` for the user's visits from `since` on, by the onsets reported by `now`.

    Appends the changed cells to the `cell_count` in `tables.cell_buffer`, and returns the total.
    """
    facts, is_sick_visit, user = tables.facts, tables.is_sick_visit, tables.users[user_index]
    visit_row, report_row = user.first_visit, to_int64(user.first_report)
    min_onset, sick_until, is_stale = NEVER, 0, True
    while visit_row != END and facts[visit_row].time >= since:
        visit = facts[visit_row]
        while report_row != END and facts[report_row].time > visit.time:
            report = facts[report_row]
            if report.post != DELETED and report.time <= now:
                min_onset = min(min_onset, _get_start_time(facts, report_row))
            report_row, is_stale = to_int64(report.next_of_user), True
        if is_stale:
            while report_row != END and facts[report_row].post == DELETED:
                report_row = to_int64(facts[report_row].next_of_user)
            sick_until = compute_sick_until(facts, report_row, visit.time, rules.sick_s)
            is_stale = False

        is_sick = visit.post != DELETED and (min_onset <= visit.time or visit.time < sick_until)
        if is_sick != is_sick_visit[visit_row]:
            is_sick_visit[visit_row] = is_sick
            cell = tables.cells[visit.cell]
            if cell.changed_since == NEVER:
                tables.cell_buffer[cell_count] = visit.cell
                cell_count += 1
            # A removed visit may have stood for others in its hour: see `_compact_run`.
            changed_time = visit.time if is_sick else visit.time // HOUR_S * HOUR_S
            cell.changed_since = min(cell.changed_since, changed_time)
        visit_row = visit.next_of_user
    return cell_count


@kernel
def rebuild_run(tables: Tables, rules: Rules, cell_index: int, since: int, now: int) -> None:
    """Write a new run of the cell's sick visits that can meet a visit in the window at `now`.

    Entries before the time `since` are copied from the cell's previous run.
    """
    facts, is_sick_visit, cell = tables.facts, tables.is_sick_visit, tables.cells[cell_index]
    times, user_indexes = tables.runs.time, tables.runs.user
    min_time = _get_min_run_time(rules, now)
    start = stop = tables.runs.size[0]
    row = cell.first_visit
    while row != END and facts[row].time >= max(since, min_time):
        if is_sick_visit[row] and facts[row].time <= now:
            times[stop], user_indexes[stop] = facts[row].time, facts[row].user
            stop += 1
        row = facts[row].next_of_cell
    for index in range(cell.run_start, cell.run_stop):
        if min_time <= times[index] < since:
            times[stop], user_indexes[stop] = times[index], user_indexes[index]
            stop += 1

    cell.sick_visitor = END
    if stop > start:
        stop = _compact_run(tables.users, tables.runs, start, stop)
        cell.sick_visitor = user_indexes[start]
        for index in range(start, stop):
            if user_indexes[index] != cell.sick_visitor:
                cell.sick_visitor = SEVERAL
                break
    cell.run_start, cell.run_stop = start, stop
    tables.runs.size[0] = stop


@kernel
def rebuild_all_runs(tables: Tables, rules: Rules, now: int) -> None:
    """Write every cell's run for the time `now`, and free the replaced runs."""
    facts, is_sick_visit, cells = tables.facts, tables.is_sick_visit, tables.cells
    tables.runs.size[0] = 0
    for cell in cells:
        cell.run_start, cell.run_stop, cell.sick_visitor = 0, 0, END
    for row in range(len(facts)):
        if is_sick_visit[row]:
            visit = facts[row]
            is_in_run = _get_min_run_time(rules, now) <= visit.time <= now
            if is_in_run and cells[visit.cell].sick_visitor == END:
                rebuild_run(tables, rules, to_int64(visit.cell), to_int64(-NEVER), now)


@kernel
def _get_min_run_time(rules: Rules, now: int) -> int:
    return now - rules.window_s - rules.slacks_s[2] + 1


@kernel
def _compact_run(users: Records, runs: SickVisitRuns, start: int, stop: int) -> int:
    """Keep only each user's first and last entry of each hour. Returns the new `stop`.

    Runs are searched for intervals of an hour or longer, and such an interval that contains a
    dropped entry also contains one of those two.
    """
    times, user_indexes, previous_index = runs.time, runs.user, runs.previous_index
    _link_previous_entries(users, runs, start, stop)
    has_dropped = False
    for index in range(start, stop):
        middle = previous_index[index]
        newer = END if middle == END else previous_index[middle]
        if newer != END and times[newer] // HOUR_S == times[index] // HOUR_S:
            user_indexes[middle], has_dropped = END, True
    if not has_dropped:
        return stop
    new_stop = start
    for index in range(start, stop):
        if user_indexes[index] != END:
            times[new_stop], user_indexes[new_stop] = times[index], user_indexes[index]
            new_stop += 1
    _link_previous_entries(users, runs, start, new_stop)
    return new_stop


@kernel
def _link_previous_entries(users: Records, runs: SickVisitRuns, start: int, stop: int) -> None:
    """Fill `runs.previous_index[start:stop]`."""
    user_indexes, previous_index = runs.user, runs.previous_index
    for index in range(start, stop):
        user = users[user_indexes[index]]
        previous = user.run_index
        is_repeat = start <= previous < index and user_indexes[previous] == user_indexes[index]
        previous_index[index] = previous if is_repeat else END
        user.run_index = index
