"""What some shards' users did before one UTC midnight: the input of the forecast and the census."""

from typing import NamedTuple

import numpy as np
from numpy.dtypes import StringDType

from broadstreet_models.arrays import Ints, Records, Strings, join_records
from broadstreet_models.exposure.encounter_counts import HAS_VISIT, IS_SICK
from broadstreet_models.exposure.index import ExposureIndex
from broadstreet_models.exposure.tables import END
from broadstreet_models.forecast.contacts import CONTACT, find_contacts
from broadstreet_models.forecast.stays import (
    LOOKBACK_HOURS,
    deduplicate_stays,
    find_main_cells,
    pack_stay,
)
from broadstreet_models.jit import kernel, to_int64
from broadstreet_models.rules import DAY_S, HOUR_S

REPORT_LAG_COUNT = 4  # days of friends' reports

USER_DAY = np.dtype(
    [
        ("digest", "<i8"),
        # From posts dated before the midnight:
        ("main_cell", "<i8"),  # the cell with the most stays in the lookback
        ("counts", "<i4", 5),  # encounters for each slack, sick friends, unmet sick friends
        ("visit_counts", "<i4", 2),  # on each day of the lookback, yesterday first
        ("friend_reports", "<i4", REPORT_LAG_COUNT),  # friends who reported, yesterday first
        ("reported_yesterday", "?"),
        ("is_sick", "?"),
        # For the census of the midnight before:
        ("in_census", "?"),
        ("fell_sick", "?"),
        ("census_counts", "<i4", 5),
        ("census_visit_count", "<i4"),
        ("posts_at_risk", "<i4"),
        ("friend_count", "<i4"),  # left at 0 for the caller, which has the follow graph
    ]
)

_ACTIVITY = np.dtype(
    [
        ("visit_counts", "<i4", 2),
        ("census_visit_count", "<i4"),
        ("visits_at_risk", "<i4"),  # yesterday, before the first report
    ]
)


class Snapshot(NamedTuple):
    users: Strings
    rows: Records  # of USER_DAY, one for each of `users`
    contacts: Records  # of CONTACT

    def select(self, rows: Ints, contact_rows: Ints) -> Snapshot:
        return Snapshot(self.users[rows], self.rows.take(rows), self.contacts.take(contact_rows))

    def exclude_users(self, digests: Ints) -> Snapshot:
        kept = (~np.isin(each["digest"], digests) for each in (self.rows, self.contacts))
        return self.select(*map(np.flatnonzero, kept)) if len(digests) else self


def list_snapshot_days(index: ExposureIndex, start: int, stop: int) -> list[int]:
    """Return the days whose first midnight lies in `(start, stop]` and may have users."""
    if stop // DAY_S <= start // DAY_S + 1:  # one empty snapshot costs less than the search
        return list(range(start // DAY_S + 1, stop // DAY_S + 1))
    # A visit counts in the census until a day after it has left the window.
    day_count = 2 + (index.rules.window_s - 1) // DAY_S
    times = index.export_tables(start - (day_count + 1) * DAY_S, stop + 1).facts["time"]
    fact_days = np.flatnonzero(np.bincount(times // DAY_S))
    days = np.unique(fact_days[:, None] + np.arange(day_count + 1))
    return list(days[(days > start // DAY_S) & (days <= stop // DAY_S)].tolist())


def take_snapshot(index: ExposureIndex, midnight: int) -> Snapshot:
    """Describe the owned users who have a recent visit or report. `index.now >= midnight`.

    The lookback is cut to what `index.rules` retain, so the result does not depend on when
    expired facts were evicted.
    """
    rules, census_time = index.rules, midnight - DAY_S
    tables = index.export_tables(midnight - rules.report_retention_s + 1, midnight + 1)
    user_count, reports = len(tables.digests), tables.facts.compress(tables.facts["cell"] == END)
    reporters, report_times = reports["user"], reports["time"]

    report_hours_ago = (midnight - 1 - report_times) // HOUR_S  # -1 for a report at midnight
    oldest_report_hours_ago = np.full(user_count, -1)
    np.maximum.at(oldest_report_hours_ago, reporters, report_hours_ago)
    reported = np.zeros((REPORT_LAG_COUNT, user_count), np.bool_)
    for lag, reported_on_day in enumerate(reported):
        reported_on_day[reporters[report_hours_ago // 24 == lag]] = True
    first_report = np.full(user_count, midnight + 1)
    is_outcome = report_times > census_time
    np.minimum.at(first_report, reporters[is_outcome], report_times[is_outcome])

    lookback_s = min(LOOKBACK_HOURS * HOUR_S, rules.visit_retention_s - 1)
    activity = np.zeros(user_count, _ACTIVITY)
    stays = deduplicate_stays(
        _scan_visits(tables.facts, first_report, midnight, lookback_s, rules.window_s, activity)
    )
    visit_counts = activity["visit_counts"]
    is_active = visit_counts[:, 0] | visit_counts[:, 1] | activity["census_visit_count"] > 0
    selected = np.flatnonzero((is_active | reported[0]) & tables.is_owned)
    activity = activity.take(selected)

    rows = np.zeros(len(selected), USER_DAY)
    rows["digest"] = tables.digests[selected]
    rows["main_cell"] = find_main_cells(stays, tables.cell_ids, user_count)[selected]
    counts = index.count_at(selected, midnight - 1)
    rows["counts"], rows["is_sick"] = counts[:, :IS_SICK], counts[:, IS_SICK]
    rows["visit_counts"] = activity["visit_counts"]
    for lag, reported_on_day in enumerate(reported):
        friends = tables.links["friend"][reported_on_day[tables.links["reporter"]]]
        rows["friend_reports"][:, lag] = np.bincount(friends, minlength=user_count)[selected]
    rows["reported_yesterday"] = reported[0, selected]
    rows["fell_sick"] = fell_sick = first_report[selected] <= midnight
    rows["census_visit_count"] = activity["census_visit_count"]
    rows["posts_at_risk"] = activity["visits_at_risk"] + fell_sick
    candidates = np.flatnonzero(activity["census_visit_count"])
    counts = index.count_at(selected[candidates], census_time)
    rows["in_census"][candidates] = (counts[:, HAS_VISIT] > 0) & (counts[:, IS_SICK] == 0)
    rows["census_counts"][candidates] = counts[:, :IS_SICK]

    contacts = find_contacts(
        stays, oldest_report_hours_ago, tables.is_owned, tables.digests, tables.cell_ids
    )
    return Snapshot(tables.users[selected], rows, contacts)


def merge_snapshots(parts: list[Snapshot]) -> Snapshot:
    """Join shards' `parts`, with users in digest order for any division into parts."""
    users = np.concatenate([np.empty(0, StringDType()), *(part.users for part in parts)])
    rows = join_records((part.rows for part in parts), USER_DAY)
    order = np.argsort(rows["digest"])
    contacts = join_records((part.contacts for part in parts), CONTACT)
    return Snapshot(users[order], rows.take(order), contacts)


@kernel
def _scan_visits(
    facts: Records,
    first_report: Ints,
    midnight: int,
    lookback_s: int,
    window_s: int,
    activity: Records,
) -> Ints:
    """Count the visits among `facts` in each user's `activity`. Returns those in the lookback.

    `first_report` is the time of each user's first report after the previous midnight. The
    returned visits are packed as stays, with repeats.
    """
    stays, stay_count, census_time = np.empty(len(facts), np.int64), 0, midnight - DAY_S
    for fact in facts:
        if fact.cell == END:
            continue
        user, age_s = to_int64(fact.user), midnight - 1 - fact.time
        if 0 <= age_s < lookback_s:
            activity[user].visit_counts[age_s // DAY_S] += 1
            stays[stay_count] = pack_stay(user, to_int64(fact.cell), age_s // HOUR_S)
            stay_count += 1
        if census_time - window_s < fact.time <= census_time:
            activity[user].census_visit_count += 1
        elif census_time < fact.time < first_report[user]:
            activity[user].visits_at_risk += 1
    return stays[:stay_count]
