"""Kernels that maintain the linked lists of facts and links, and schedule updates."""

import numpy as np

from broadstreet_models.arrays import Ints, Records
from broadstreet_models.exposure.tables import BLOCK_SIZE, DELETED, END, Tables
from broadstreet_models.jit import kernel, to_int64

_MAX_DUPLICATE_SEARCH = 64
"""How many of an author's facts of one second are compared. A missed duplicate changes no count."""


@kernel
def schedule_update(due: Ints, block_due: Ints, user_index: int, due_time: int) -> None:
    """Schedule the state of `user_index` to be recomputed at `due_time` or earlier."""
    if due_time < due[user_index]:
        due[user_index] = due_time
        block_due[user_index // BLOCK_SIZE] = min(block_due[user_index // BLOCK_SIZE], due_time)


@kernel
def prefetch_visits(facts: Records, rows: Ints, min_time: int) -> None:
    """Load visits after `min_time` into the CPU cache, from the list heads in `rows`.

    The lists are traversed in lockstep, so that their memory latencies overlap.
    """
    remaining_count = len(rows)
    while remaining_count:
        next_count = 0
        for index in range(remaining_count):
            if rows[index] != END:
                fact = facts[rows[index]]
                rows[next_count] = fact.next_of_user if fact.time > min_time else END
                next_count += 1
        remaining_count = next_count


@kernel
def insert_into_user_lists(facts: Records, users: Records, rows: Ints) -> None:
    """Merge `rows`, sorted by time, into their authors' lists. Duplicates become DELETED."""
    for is_visit in (True, False):
        for index in range(len(rows) - 1, -1, -1):
            row = rows[index]
            fact = facts[row]
            if (fact.cell >= 0) != is_visit:
                continue
            user = users[fact.user]
            # Newest first, each search continues from the previous one: a merge, not a sort.
            before = user.cursor
            first = user.first_visit if is_visit else user.first_report
            after = first if before == END else facts[before].next_of_user
            while after != END and facts[after].time > fact.time:
                before, after = after, facts[after].next_of_user
            user.cursor = before

            other = after
            for _ in range(_MAX_DUPLICATE_SEARCH):
                if other == END or facts[other].time != fact.time or fact.post == DELETED:
                    break
                if facts[other].post == fact.post and facts[other].cell == fact.cell:
                    fact.post = DELETED
                other = facts[other].next_of_user
            if fact.post == DELETED:
                continue

            fact.next_of_user = after
            if before != END:
                facts[before].next_of_user = row
            elif is_visit:
                user.first_visit = row
            else:
                user.first_report = row
        for row in rows:
            users[facts[row].user].cursor = END


@kernel
def insert_into_cell_lists(facts: Records, cells: Records, rows: Ints) -> None:
    """Merge the visits among `rows`, sorted by time, into their cells' lists."""
    for index in range(len(rows) - 1, -1, -1):
        fact = facts[rows[index]]
        if fact.cell < 0 or fact.post == DELETED:
            continue
        cell = cells[fact.cell]
        before = cell.cursor
        after = cell.first_visit if before == END else facts[before].next_of_cell
        while after != END and facts[after].time > fact.time:
            before, after = after, facts[after].next_of_cell
        fact.next_of_cell = after
        if before == END:
            cell.first_visit = rows[index]
        else:
            facts[before].next_of_cell = rows[index]
        cell.cursor = rows[index]
    for row in rows:
        if facts[row].cell >= 0:
            cells[facts[row].cell].cursor = END


@kernel
def remove_links(tables: Tables, reporter: int, friends: Ints) -> int:
    """Remove the links from `reporter` to `friends`, and schedule them. Returns how many."""
    links, removed_count = tables.links, 0
    for friend in friends:
        link = tables.users[friend].first_friend_link
        while link != END:
            if links[link].reporter == reporter:
                links[link].reporter = DELETED
                schedule_update(tables.due, tables.block_due, friend, 0)
                removed_count += 1
            link = links[link].next_of_friend
    return removed_count


@kernel
def list_user_rows(facts: Records, users: Records, user_indexes: Ints) -> Ints:
    """Return the rows in the linked lists of visits and reports of `user_indexes`."""
    rows = []
    for user_index in user_indexes:
        for first_row in (users[user_index].first_visit, users[user_index].first_report):
            row = to_int64(first_row)
            while row != END:
                rows.append(row)
                row = facts[row].next_of_user
    return np.array(rows, np.int64)


@kernel
def replace_links(tables: Tables, reporters: Ints, start: int, stop: int) -> None:
    """Remove the links of `reporters`, insert `links[start:stop]`, and schedule the friends."""
    links = tables.links
    for reporter in reporters:
        link_index = tables.users[reporter].first_contact_link
        while link_index != END:
            links[link_index].reporter = DELETED
            schedule_update(tables.due, tables.block_due, to_int64(links[link_index].friend), 0)
            link_index = links[link_index].next_of_reporter
        tables.users[reporter].first_contact_link = END
    for link_index in range(start, stop):
        link = links[link_index]
        link.next_of_reporter = tables.users[link.reporter].first_contact_link
        link.next_of_friend = tables.users[link.friend].first_friend_link
        tables.users[link.reporter].first_contact_link = tables.users[
            link.friend
        ].first_friend_link = link_index
        schedule_update(tables.due, tables.block_due, to_int64(link.friend), 0)
