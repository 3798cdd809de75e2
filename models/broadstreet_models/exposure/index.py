"""The sliding window of facts, indexed by user and by cell."""

from collections.abc import Collection, Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from broadstreet_models.arrays import Bools, Ints, Records, Strings, take_items
from broadstreet_models.digests import compute_digests
from broadstreet_models.exposure import encounter_counts, linked_lists, past_counts, update
from broadstreet_models.exposure.facts import REPORT, STATE, Facts, States, is_default_state
from broadstreet_models.exposure.tables import (
    BLOCK_SIZE,
    CELL,
    DEFAULT_CELL,
    DEFAULT_USER,
    DELETED,
    END,
    FACT,
    LINK,
    NEVER,
    USER,
    SickVisitRuns,
    Tables,
    ensure_capacity,
)
from broadstreet_models.exposure.tombstones import Withdrawals
from broadstreet_models.interner import Interner, KeyIndex
from broadstreet_models.rules import HOUR_S, Curves, Rules

_EXTRA_CHANGE_CAPACITY = 15_000  # lets one call collect the changes of several hours


class ExportedTables(NamedTuple):
    """Valid until the index next changes. `facts` and `links` hold indexes into the others."""

    users: Strings
    digests: Ints
    is_owned: Bools
    cell_ids: Ints
    facts: Records
    links: Records


class ExposureIndex:
    """Every user's risk, updated incrementally as facts arrive and the stream time advances.

    Users fall into `len(resume_at)` shards by their digest. A shard's states are not updated before
    its time in `resume_at`, so NEVER leaves the shard to another worker. Not thread-safe.

    >>> exposure = ExposureIndex(Rules(), Curves(), [0])
    >>> cells, times = np.array([REPORT, 7, 7]), np.array([100, 100, 160])
    >>> _ = exposure.add(Facts(["ana", "ana", "ben"], cells, times, np.arange(3)))
    >>> changes = exposure.advance(160)
    >>> changes.user, changes.state["encounters"].tolist()
    (['ana', 'ben'], [[0, 0, 0], [1, 1, 1]])
    """

    def __init__(self, rules: Rules, curves: Curves, resume_at: Sequence[int]) -> None:
        self.rules, self.curves = rules, curves
        self.withdrawals = Withdrawals()
        self.scrub_extensions: dict[str, int] = {}
        """The scrub times that `add` has raised, by user, for the caller to store."""
        self._resume_at = np.array(resume_at, np.int64)
        self.now = min(resume_at)
        self._pending_rows: Ints  # facts that are not yet applied, in time order
        self._changed_users: Ints
        self._changes: Records
        self._user_ids, self._cell_ids = Interner(), KeyIndex()
        self._reset(np.empty(0, np.int64), np.empty(0, STATE))

    def reassign_shards(self, resume_at: Sequence[int], watermark: int) -> None:
        """Replace `resume_at`, and set `now` to its minimum, which may be earlier than before.

        If a shard is added, this calls `expire(watermark)`, and the caller must then restore that
        shard's states, add its visits, and set every reporter's contacts again.
        """
        was_owned, new_resume_at = self._resume_at != NEVER, np.array(resume_at, np.int64)
        self._resume_at = np.where(was_owned, new_resume_at, NEVER)
        if (self._resume_at != new_resume_at).any():
            self.expire(watermark)  # also drops stale states from an earlier ownership
        self._resume_at, self.now = new_resume_at, min(resume_at)

    def add(self, facts: Facts, digests: Ints | None = None) -> Facts:
        """Add `facts`, which count once `now` reaches them. Returns those that are withdrawn.

        `digests` are those of `facts.user`, if the caller has them.
        """
        rows = np.empty(len(facts.user), FACT)
        rows["time"], rows["post"] = facts.time, facts.post
        rows["user"], is_visit = self._intern_users(facts.user, digests), facts.is_visit
        rows["cell"][~is_visit] = facts.cell[~is_visit] - REPORT + END
        rows["cell"][is_visit] = self._cell_ids.intern(facts.cell[is_visit])
        digests = self._get_digests(rows["user"])
        for index in self.withdrawals.extend_scrubs(digests, facts.post, facts.time):
            self.scrub_extensions[facts.user[index]] = int(facts.time[index])
        withdrawn = self._is_withdrawn(rows)
        self._append_facts(rows.compress(~withdrawn))
        return facts.select(withdrawn)

    def withdraw(self, users: Sequence[str]) -> Facts:
        """Remove and return the facts of `users` that `self.withdrawals` covers."""
        user_indexes = np.unique(self._user_ids.find_indexes(users))
        linked_rows = linked_lists.list_user_rows(self._facts, self._user_rows, user_indexes)
        is_selected = np.isin(self._facts["user"][self._pending_rows], user_indexes)
        rows = np.union1d(linked_rows, self._pending_rows[is_selected])
        rows = rows[self._is_withdrawn(self._facts[rows])]
        withdrawn = self._convert_to_facts(self._facts[rows])
        self._facts["post"][rows] = DELETED
        self._enqueue_rows(rows)
        return withdrawn

    def restore(self, users: Sequence[str], states: Records) -> None:
        """Set the last published `states` of `users`, so that only differences become changes."""
        user_indexes = self._intern_users(users)
        self._states[user_indexes] = states
        self._due[user_indexes] = self._block_due[user_indexes // BLOCK_SIZE] = 0

    def list_reporters(self, among: Sequence[str] | None = None) -> list[str]:
        """Return the users with a stored report or recovery, optionally only `among` these."""
        user_indexes = (
            np.arange(len(self._user_ids))
            if among is None
            else self._user_ids.find_indexes(set(among))
        )
        return self._user_ids.get_texts(np.sort(user_indexes[self._is_reporter[user_indexes]]))

    def set_contacts(self, users: Sequence[str], contacts: Sequence[Sequence[str]]) -> None:
        """Replace the contacts of `users`: those whose `sick_friends` counts them while sick."""
        user_indexes = self._intern_users(users)
        friends, is_owned = self._intern_owned_users([*chain.from_iterable(contacts)])
        reporters = np.repeat(user_indexes, list(map(len, contacts)))
        self._add_links(user_indexes, reporters[is_owned], friends)

    def update_contacts(
        self, user: str, candidates: Collection[str], contacts: Sequence[str]
    ) -> None:
        """Make `contacts` the contacts of `user` among `candidates`, and keep all the others."""
        [reporter], (friends, _) = self._intern_users([user]), self._intern_owned_users(contacts)
        self._garbage_count += linked_lists.remove_links(
            self._prepare_tables(), reporter, self._user_ids.find_indexes(candidates)
        )
        self._add_links(friends[:0], np.full(len(friends), reporter), friends)

    def advance(self, target: int) -> States:
        """Advance towards `target`, stopping at every full hour, and return the changes.

        Returns early if there are many: call again until `now` equals `target`. With `target` equal
        to `now`, it applies the facts added since the last call.
        """
        capacity = len(self._user_ids) + _EXTRA_CHANGE_CAPACITY
        self._changed_users = ensure_capacity(self._changed_users, capacity, used_count=0)
        self._changes = ensure_capacity(self._changes, capacity, used_count=0)
        self.now, applied_count, change_count = update.advance(
            self._prepare_tables(),
            self.rules,
            self.curves,
            self._resume_at,
            self._pending_rows,
            self.now,
            target,
            self._changed_users,
            self._changes[:capacity],
        )
        applied_rows = self._pending_rows[:applied_count]
        self._garbage_count += int((self._facts["post"][applied_rows] == DELETED).sum())
        self._pending_rows = self._pending_rows[applied_count:]
        if applied_count > len(self._pending_rows):  # a view would keep the applied rows
            self._pending_rows = self._pending_rows.copy()
        user_indexes = self._changed_users[:change_count]
        return States(
            self._user_ids.get_texts(user_indexes),
            self._get_digests(user_indexes),
            self._changes[:change_count].copy(),
        )

    def list_visits(self, start: int, stop: int) -> tuple[Ints, Ints, Ints]:
        """Return the digests, cells and times of owned shards' visits in `[start, stop)`."""
        facts = self._facts[: self._fact_count]
        facts = facts.compress((facts["time"] >= start) & (facts["time"] < stop))
        is_visit = (facts["cell"] >= 0) & (facts["post"] != DELETED)
        facts = facts.compress(is_visit & self._is_owned(facts["user"]))
        cells = self._cell_ids.keys[facts["cell"]]
        return self._get_digests(facts["user"]), cells, facts["time"]

    def export_tables(self, start: int, stop: int) -> ExportedTables:
        """Return all shards' visits and reports in `[start, stop)`, and the links."""
        facts, links = self._facts[: self._fact_count], self._links[: self._link_count]
        is_exported = (facts["cell"] >= END) & (facts["post"] != DELETED)
        user_indexes, times = np.arange(len(self._user_ids)), facts["time"]
        return ExportedTables(
            self._user_ids.texts,
            self._get_digests(user_indexes),
            self._is_owned(user_indexes),
            self._cell_ids.keys,
            facts.compress((times >= start) & (times < stop) & is_exported),
            links.compress(links["reporter"] != DELETED),
        )

    def count_at(self, user_indexes: Ints, time: int) -> Ints:
        """Return a row of `count_exposures` for each of `user_indexes`, as of `time <= now`."""
        counts = np.empty((len(user_indexes), encounter_counts.COUNT_COLUMNS), np.int64)
        tables = self._prepare_tables()
        past_counts.count_at(tables, self.rules, time, self.now, user_indexes, counts)
        return counts

    @property
    def needs_compaction(self) -> bool:
        """Whether duplicate facts and removed links are numerous enough to call `expire`."""
        return self._garbage_count > 100_000 + (self._fact_count + self._link_count) // 2

    def expire(self, now: int) -> None:
        """Evict what cannot affect an owned state from `now` on.

        That includes the visits of users who are not owned and have no report.
        """
        facts, links = self._facts[: self._fact_count], self._links[: self._link_count]
        is_report = facts["cell"] < 0
        retention_s = np.where(
            is_report, self.rules.report_retention_s, self.rules.visit_retention_s
        )
        is_expired = facts["time"] <= now - retention_s
        facts = facts.compress(~is_expired & (facts["post"] != DELETED))
        is_owned = self._is_owned(np.arange(len(self._user_ids)))
        has_report = np.zeros_like(is_owned)
        has_report[facts["user"][facts["cell"] < 0]] = True
        if not is_owned.all():
            facts = facts.compress((is_owned | has_report)[facts["user"]])
        is_visit = facts["cell"] >= 0
        links = links.compress(links["reporter"] != DELETED)
        links = links.compress(has_report[links["reporter"]] & is_owned[links["friend"]])

        states = self._states[: len(self._user_ids)]
        states[~is_owned] = np.zeros((), STATE)
        is_needed = ~is_default_state(states) | (is_owned & (states["as_of"] > self.now - HOUR_S))
        is_needed[facts["user"]] = is_needed[links["friend"]] = True
        user_indexes, new_user_index = np.flatnonzero(is_needed), np.cumsum(is_needed) - 1
        is_occupied = np.bincount(facts["cell"][is_visit]) > 0
        facts["user"] = new_user_index[facts["user"]]
        facts["cell"][is_visit] = (np.cumsum(is_occupied) - 1)[facts["cell"][is_visit]]

        self._user_ids.retain_texts(user_indexes)
        self._cell_ids = KeyIndex(self._cell_ids.keys[np.flatnonzero(is_occupied)])
        self._reset(self._get_digests(user_indexes), states.take(user_indexes))
        self._append_facts(facts)
        self._add_links(
            user_indexes[:0], new_user_index[links["reporter"]], new_user_index[links["friend"]]
        )

    def _reset(self, digests: Ints, states: Records) -> None:
        """Replace all arrays with new ones that hold the users' `digests` and `states` only."""
        self._user_rows = np.full(len(digests), DEFAULT_USER, USER)
        self._user_rows["digest"], self._states = digests, states
        self._due = np.zeros(len(digests), np.int64)
        self._is_reporter = np.zeros(len(digests), np.bool_)
        self._block_due = np.zeros(len(digests) // BLOCK_SIZE + 1, np.int64)
        self._facts, self._cells = np.empty(0, FACT), np.empty(0, CELL)
        self._is_sick_visit = np.empty(0, np.bool_)
        self._links, self._changes = np.empty(0, LINK), np.empty(0, STATE)
        self._pending_rows = self._changed_users = np.empty(0, np.int64)
        self._cell_buffer = empty = np.empty(0, np.int32)
        self._runs = SickVisitRuns(self._pending_rows, empty, empty, np.zeros(1, np.int64))
        self._fact_count = self._link_count = self._garbage_count = 0

    def _prepare_tables(self) -> Tables:
        """Grow the arrays to fit all facts and cells, and return them for a kernel."""
        user_count, cell_count = len(self._user_ids), len(self._cell_ids)
        self._cells = ensure_capacity(self._cells, cell_count, DEFAULT_CELL)
        self._is_sick_visit = ensure_capacity(self._is_sick_visit, self._fact_count)
        self._cell_buffer = ensure_capacity(self._cell_buffer, cell_count)
        time, user, previous_index = (
            ensure_capacity(column, 2 * self._fact_count, used_count=self._runs.size[0])
            for column in self._runs[:3]
        )
        self._runs = SickVisitRuns(time, user, previous_index, self._runs.size)
        return Tables(
            self._facts[: self._fact_count],
            self._is_sick_visit,
            self._user_rows[:user_count],
            self._states,
            self._due,
            self._block_due[: user_count // BLOCK_SIZE + 1],
            self._cells[:cell_count],
            self._cell_buffer,
            self._links,
            self._runs,
        )

    def _intern_users(self, users: Sequence[str], digests: Ints | None = None) -> Ints:
        """Return the index of each of `users`, adding rows for new ones, with their `digests`."""
        old_count = len(self._user_ids)
        user_indexes = self._user_ids.intern(users)
        if (new_count := len(self._user_ids)) > old_count:
            self._user_rows = ensure_capacity(self._user_rows, new_count, DEFAULT_USER)
            rows = np.flatnonzero(user_indexes >= old_count)
            self._user_rows["digest"][user_indexes[rows]] = (
                compute_digests(take_items(users, rows)) if digests is None else digests[rows]
            )
            self._states = ensure_capacity(self._states, new_count)
            self._is_reporter = ensure_capacity(self._is_reporter, new_count)
            self._due = ensure_capacity(self._due, new_count, NEVER)
            self._block_due = ensure_capacity(self._block_due, new_count // BLOCK_SIZE + 1, NEVER)
        return user_indexes

    def _intern_owned_users(self, users: Sequence[str]) -> tuple[Ints, Bools]:
        """Return the indexes of those `users` who are in owned shards, and which they are."""
        if (self._resume_at != NEVER).all():
            return self._intern_users(users), np.ones(len(users), np.bool_)
        digests = compute_digests(users)
        is_owned = self._resume_at[digests % len(self._resume_at)] != NEVER
        return self._intern_users([*compress(users, is_owned)], digests[is_owned]), is_owned

    def _append_facts(self, rows: Records) -> None:
        start, stop = self._fact_count, self._fact_count + len(rows)
        self._facts, self._fact_count = ensure_capacity(self._facts, stop, used_count=start), stop
        # With `out`, the default mode would copy through a buffer.
        rows.take(np.argsort(rows["time"], kind="stable"), out=self._facts[start:stop], mode="clip")
        self._enqueue_rows(np.arange(start, stop))
        self._is_reporter[rows["user"][rows["cell"] < 0]] = True

    def _enqueue_rows(self, rows: Ints) -> None:
        rows = np.concatenate([self._pending_rows, rows])
        self._pending_rows = rows[np.argsort(self._facts["time"][rows], kind="stable")]

    def _add_links(self, replaced_reporters: Ints, reporters: Ints, friends: Ints) -> None:
        """Remove the links of `replaced_reporters`, then link `reporters` to `friends`."""
        start, stop = self._link_count, self._link_count + len(friends)
        self._links, self._link_count = ensure_capacity(self._links, stop), stop
        self._links["reporter"][start:stop], self._links["friend"][start:stop] = reporters, friends
        if (self._user_rows["first_contact_link"][replaced_reporters] != END).any():
            self._garbage_count += stop - start
        linked_lists.replace_links(self._prepare_tables(), replaced_reporters, start, stop)

    def _is_withdrawn(self, rows: Records) -> Bools:
        digests, posts = self._get_digests(rows["user"]), rows["post"]
        is_covered = self.withdrawals.find_covered(digests, posts, rows["cell"] >= 0, rows["time"])
        is_covered[posts == DELETED] = False
        return is_covered

    def _is_owned(self, user_indexes: Ints) -> Bools:
        shards = self._get_digests(user_indexes) % len(self._resume_at)
        return np.asarray(self._resume_at[shards] != NEVER)

    def _get_digests(self, user_indexes: Ints) -> Ints:
        return np.asarray(self._user_rows["digest"][user_indexes])

    def _convert_to_facts(self, rows: Records) -> Facts:
        is_visit = rows["cell"] >= 0
        cells = np.minimum(rows["cell"], END).astype(np.int64) - END + REPORT
        cells[is_visit] = self._cell_ids.keys[rows["cell"][is_visit]]
        return Facts(self._user_ids.get_texts(rows["user"]), cells, rows["time"], rows["post"])
