"""The sliding windows: `cell:<row>:<column>` for each cell's visits, and `sick` for sick reports.

Each is a sorted set of `<user> <post> <time>`, scored by time. `VisitHistory` holds the same visits
by user. It is written first and trimmed last, so that every member of a cell can be found from it.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import batched, chain, pairwise

lazy import numpy as np

from broadstreet.store.case_updates import CaseUpdateStore
from broadstreet.store.connection import ScriptCall, Store
from broadstreet.store.scan import scan_entries
from broadstreet.store.sorted_sets import build_update_calls
from broadstreet.store.visit_history import VisitHistory
from broadstreet_models.digests import compute_digests
lazy from broadstreet.store.window_members import format_members
lazy from broadstreet_models import grid
lazy from broadstreet_models.arrays import Bools, Ints, Records, format_integers, take_items
lazy from broadstreet_models.exposure.facts import REPORT, Facts, join_facts
lazy from broadstreet_models.exposure.tombstones import Withdrawals

_WINDOWS_PER_READ = 2000
_REPORTS_PER_READ = 10_000
_SEGMENTS_PER_TRIM = 1024


class WindowStore:
    """Every method blocks, and is safe to repeat."""

    def __init__(self, store: Store) -> None:
        self._store, self._settings = store, store.settings
        self._reports_key = store.format_key("sick")
        self.history, self._case_updates = VisitHistory(store), CaseUpdateStore(store)

    def build_add_calls(self, facts: Facts, user_digests: Ints | None = None) -> list[ScriptCall]:
        """Return the calls that store `facts`. `user_digests` has a row for each, if known."""
        if user_digests is None:
            user_digests = compute_digests(facts.user)
        is_visit, ttl_s = facts.is_visit, self._settings.retention_s
        visits, reports = facts.select(is_visit), np.flatnonzero(facts.cell == REPORT)
        order = np.argsort(visits.cell, kind="stable")
        keys = self._format_keys(visits.cell[order])
        members = format_members(facts, np.concatenate([np.flatnonzero(is_visit)[order], reports]))
        report_members, report_times = members[len(keys) :], facts.time[reports].tolist()
        return [
            *self._case_updates.build_add_calls(facts.select(_is_case_update(facts))),
            *self.history.build_add_calls(visits, user_digests[is_visit]),
            *self._store.build_per_key_calls(
                "windows_add", keys, members[: len(keys)], args=[ttl_s]
            ),
            *build_update_calls(self._reports_key, report_members, report_times, ttl_s),
        ]

    def remove_facts(self, facts: Facts) -> None:
        """Remove `facts` from the windows and the history."""
        if facts.user:
            is_case_update = _is_case_update(facts)
            self._case_updates.remove_facts(facts.select(is_case_update))
            facts = facts.select(~is_case_update)
            members = format_members(facts, np.arange(len(facts.user)))
            self._store.run_per_key("windows_remove", self._format_keys(facts.cell), members)
            self.history.remove_visits(facts.select(facts.is_visit))

    def remove_withdrawn(self, users: Sequence[str], withdrawals: Records) -> None:
        """Remove the visits of `users` that the WITHDRAWAL rows in `withdrawals` cover."""
        if users and (visits := self.history.read_user_visits(users)).user:
            self.remove_facts(split_withdrawn(visits, withdrawals)[0])

    def trim_shards(self, shards: Sequence[int], now: int) -> None:
        """Delete the visits of `shards`, and all reports, that have expired at `now`.

        Call it whenever an index evicts, since a withdrawal finds reports through the index.
        """
        oldest_time = now - self._settings.visit_history_s + 1
        segments = self.history.list_segments(shards, before=oldest_time)
        for group in batched(segments, _SEGMENTS_PER_TRIM, strict=False):
            cells, delete_calls = self.history.scan_for_deletion(group)
            self._store.run_per_key(
                "windows_trim", self._format_keys(cells), args=[oldest_time - 1]
            )
            self._store.run_scripts(*delete_calls)
        keys = [self._reports_key, self._case_updates.key]
        latest_expired = now - self._settings.rules.report_retention_s
        self._store.run_per_key("windows_trim", keys, args=[latest_expired])

    def read_reports(self, users: Collection[str] | None = None) -> Facts:
        """Return every sick report, onset and recovery, or only those of `users`."""
        members = self._scan_report_members()
        if users is not None:  # a quick first filter, as an id may hold spaces
            first_words = {user.encode().partition(b" ")[0] for user in users}
            members = (each for each in members if each.partition(b" ")[0] in first_words)
        reports = _parse_members(np.array([REPORT]), [list(map(bytes.decode, members))])
        facts = join_facts([reports, self._case_updates.read_facts()])
        if users is None:
            return facts
        return facts.select(np.array([user in users for user in facts.user], np.bool_))

    def has_report(self, user: str) -> bool:
        """Return whether a report or recovery of `user` is stored. This imports no numpy."""
        [reports] = scan_entries(self._store, "ZSCAN", [self._reports_key], name_prefix=f"{user} ")
        has_report = any(member.rsplit(" ", 2)[0] == user for member in reports.names)
        return has_report or bool(self._case_updates.read_members(user))

    def read_user_visits(self, users: Iterable[str], since: int = 0) -> Facts:
        """Return the visits of `users` with `time >= since`."""
        return self.history.read_user_visits(users, since)

    def read_cell_visits(self, time_ranges: Mapping[int, tuple[int, int]]) -> Facts:
        """Return the visits to each cell in `time_ranges`, from its first to its last time."""
        cells, pipeline = np.array(list(time_ranges), np.int64), self._store.create_pipeline()
        for key, time_range in zip(self._format_keys(cells), time_ranges.values(), strict=True):
            pipeline.zrangebyscore(key, *time_range)
        windows = [list(map(bytes.decode, members)) for members in pipeline.execute()]
        return _parse_members(cells, windows)

    def scan_shard_visits(self, shards: Iterable[int], since: int = 0) -> Iterator[Facts]:
        """Yield the visits of the users in `shards` with `time >= since`. Rows may repeat."""
        return self.history.scan_visits(self.history.list_segments(shards, since), since)

    def scan_cell_visits(self, user: str | None = None) -> Iterator[Facts]:
        """Yield the cells' visits in chunks, by a scan of the keyspace.

        `user` narrows them to members that start with that id and a space.
        """
        names = [name.split(":") for name in set(self._store.scan_key_suffixes("cell"))]
        cells = grid.pack_cells(*np.array(names, np.int64).reshape(-1, 2).T)
        name_prefix = "" if user is None else f"{user} "
        for start in range(0, len(cells), _WINDOWS_PER_READ):
            chunk = cells[start : start + _WINDOWS_PER_READ]
            windows = scan_entries(self._store, "ZSCAN", self._format_keys(chunk), "", name_prefix)
            yield _parse_members(chunk, [window.names for window in windows])

    def _scan_report_members(self) -> Iterator[bytes]:
        """Read `sick` in time ranges of about equal size, which costs Redis less than ZSCAN."""
        client, key = self._store.client, self._reports_key
        pipeline = self._store.create_pipeline()
        for rank in range(_REPORTS_PER_READ, client.zcard(key), _REPORTS_PER_READ):
            pipeline.zrange(key, rank, rank, withscores=True)
        bounds = sorted({int(time) for found in pipeline.execute() for _, time in found})
        ranges = pairwise(["-inf", *bounds, "+inf"])
        return chain.from_iterable(
            client.zrangebyscore(key, low, f"({high}") for low, high in ranges
        )

    def _format_keys(self, cells: Ints) -> list[str]:
        distinct, indices = np.unique(cells, return_inverse=True)
        prefix, (rows, columns) = self._store.format_key("cell"), grid.unpack_cells(distinct)
        pairs = zip(format_integers(rows), format_integers(columns), strict=True)
        keys = [f"{prefix}:{row}:{column}" for row, column in pairs]
        if len(distinct) and distinct[-1] == REPORT:
            keys[-1] = self._reports_key
        return take_items(keys, indices)


def split_withdrawn(facts: Facts, withdrawals: Records) -> tuple[Facts, Facts]:
    """Return the `facts` that the WITHDRAWAL rows in `withdrawals` cover, and the others."""
    tombstones = Withdrawals()
    tombstones.add(withdrawals)
    is_visit = facts.is_visit
    is_covered = tombstones.find_covered(
        compute_digests(facts.user), facts.post, is_visit, facts.time
    )
    return facts.select(is_covered), facts.select(~is_covered)


def _is_case_update(facts: Facts) -> Bools:
    return np.asarray(~facts.is_visit & (facts.cell != REPORT))


def _parse_members(cells: Ints, windows: Sequence[Sequence[str]]) -> Facts:
    """Return the facts in `windows`, which hold the members of each of `cells`."""
    members = [member.rsplit(" ", 2) for window in windows for member in window]
    return Facts(
        [user for user, _, _ in members],
        np.repeat(cells, list(map(len, windows))),
        np.array([int(time) for _, _, time in members], np.int64),
        np.array([int(post) for _, post, _ in members], np.int64),
    )
