"""Counting one user's encounters and sick friends at one time."""

import numpy as np
from numpy.typing import NDArray

from broadstreet_models.arrays import Ints, Records
from broadstreet_models.exposure.tables import DELETED, END, NEVER, SickVisitRuns
from broadstreet_models.jit import kernel, to_int64
from broadstreet_models.rules import HOUR_S, Rules

SICK_FRIENDS, UNMET, IS_SICK, HAS_VISIT = range(3, 7)
COUNT_COLUMNS = 7
"""`count_exposures` writes the encounters for each slack, then the four columns above."""

_UNMET_FRIEND = -2  # in a sick friend's `cursor`, until an encounter with them is found


@kernel
def count_exposures(
    facts: Records,
    users: Records,
    cells: Records,
    cell_buffer: NDArray[np.int32],
    links: Records,
    runs: SickVisitRuns,
    rules: Rules,
    user_index: int,
    now: int,
    counts: Ints,
) -> int:
    """Write the counts of `user_index` at `now` to `counts`.

    Returns the earliest time at which they can change without a new fact. The arrays are those of
    `Tables`.
    """
    for index in range(COUNT_COLUMNS):
        counts[index] = 0
    due = NEVER
    sick_until = users[user_index].sick_until
    if sick_until > now:
        counts[IS_SICK], due = 1, sick_until

    link = users[user_index].first_friend_link
    while link != END:
        if links[link].reporter != DELETED:
            friend = users[links[link].reporter]
            sick_until = friend.sick_until
            if sick_until > now:
                friend.cursor = _UNMET_FRIEND
                counts[SICK_FRIENDS] += 1
                due = min(due, sick_until)
        link = links[link].next_of_friend
    counts[UNMET] = counts[SICK_FRIENDS]

    row = users[user_index].first_visit
    while row != END and facts[row].time > now - rules.window_s:
        # Group this hour's visits by cell. They are under an hour apart and a slack is at least
        # half an hour, so the times within the slack of any of them form one interval.
        hour_start = max(facts[row].time // HOUR_S * HOUR_S, now - rules.window_s + 1)
        cell_count = 0
        while row != END and facts[row].time >= hour_start:
            visit = facts[row]
            row = visit.next_of_user
            if visit.time > now or visit.post == DELETED:
                continue
            counts[HAS_VISIT] = 1
            cell = cells[visit.cell]
            if cell.sick_visitor != END and cell.sick_visitor != user_index:
                if cell.max_visit_time == NEVER:
                    cell.max_visit_time, cell_buffer[cell_count] = visit.time, visit.cell
                    cell_count += 1
                cell.min_visit_time = visit.time

        for index in range(cell_count):
            cell = cells[cell_buffer[index]]
            start, stop = to_int64(cell.run_start), to_int64(cell.run_stop)
            for slack in range(2, -1, -1):
                slack_s = rules.slacks_s[slack]
                start = _search_run(runs.time, start, stop, cell.max_visit_time + slack_s)
                stop = _search_run(runs.time, start, stop, cell.min_visit_time - slack_s - 1)
                if start < stop:
                    counts[slack] += _count_other_users(
                        runs.user, runs.previous_index, start, stop, user_index
                    )
                    due = min(due, cell.min_visit_time + rules.window_s)
            cell.max_visit_time = NEVER
            for run_index in range(start, stop if counts[UNMET] else start):
                if users[runs.user[run_index]].cursor == _UNMET_FRIEND:
                    users[runs.user[run_index]].cursor = END
                    counts[UNMET] -= 1

    link = users[user_index].first_friend_link if counts[UNMET] else END
    while link != END:
        if links[link].reporter != DELETED:
            users[links[link].reporter].cursor = END
        link = links[link].next_of_friend
    return int(due)


@kernel
def _search_run(times: Ints, start: int, stop: int, time: int) -> int:
    """Return the first index in `times[start:stop]`, which descends, at or before `time`."""
    remaining_count = stop - start
    while remaining_count > 16:
        half = remaining_count >> 1
        start += half * (times[np.uint64(start + half)] > time)  # no branch to mispredict
        remaining_count -= half
    later_count = 0
    for run_index in range(np.uint64(start), np.uint64(start + remaining_count)):
        later_count += times[run_index] > time
    return start + later_count


@kernel
def _count_other_users(
    user_indexes: NDArray[np.int32],
    previous_index: NDArray[np.int32],
    start: int,
    stop: int,
    user_index: int,
) -> int:
    """Count the distinct users in `user_indexes[start:stop]`, other than `user_index`."""
    first_index, own_index, total = np.int32(start), np.int32(user_index), np.int32(0)
    # Unsigned indexes and 32-bit sums let this compile to vector instructions.
    for run_index in range(np.uint64(start), np.uint64(stop)):
        is_first = previous_index[run_index] < first_index
        total = np.int32(total + (is_first & (user_indexes[run_index] != own_index)))
    return int(total)
