"""Each user's older activity and exposure, as exponentially decayed totals. It has no location."""

import numpy as np

from broadstreet_models.arrays import Bools, Floats, Ints, Records, join_records, search_sorted
from broadstreet_models.forecast.contacts import CHANNEL_COUNT, Doses

NEVER_REPORTED = -(1 << 30)
INACTIVE_DAYS = 14  # after which a user with no remembered report is dropped
DOSE_DECAYS = np.array([0.6, 0.92], np.float32)  # a day
TOTAL_DECAY = 0.98

_DOSE_SCALE, _MAX_DOSE = 128, (1 << 16) - 1

HISTORY = np.dtype(
    [
        ("digest", "<i8"),
        ("day", "<i4"),  # of the last update, since 1970
        ("last_report_day", "<i4"),  # the day after that report, or NEVER_REPORTED
        ("report_total", "<f4"),  # days with a report
        ("visit_total", "<f4"),
        # Contacts that have left the lookback, and friends' reports, for each of DOSE_DECAYS.
        ("doses", "<u2", (len(DOSE_DECAYS), CHANNEL_COUNT + 1)),  # times _DOSE_SCALE
    ]
)


def find_rows(sorted_digests: Ints, digests: Ints) -> tuple[Ints, Bools]:
    """Return the index in `sorted_digests` of those `digests` that it holds, and which they are."""
    indexes, is_found = search_sorted(np.ascontiguousarray(sorted_digests), digests)
    return indexes[is_found], is_found


def split_history(history: Records, digests: Ints, day: int) -> tuple[Records, Records]:
    """Return a row for each of `digests`, decayed to the day before `day`, and the other rows."""
    indexes, is_known = find_rows(history["digest"], digests)
    current = np.zeros(len(digests), HISTORY)
    current["digest"], current["day"], current["last_report_day"] = digests, day - 1, NEVER_REPORTED
    current.put(np.flatnonzero(is_known), history.take(indexes))
    stale = np.flatnonzero(current["day"] < day - 1)
    skipped_days = day - 1 - current["day"][stale]
    decays = DOSE_DECAYS ** skipped_days[:, None].astype(np.float32)
    current["doses"][stale] = current["doses"][stale] * decays[:, :, None]
    for name in ("report_total", "visit_total"):
        current[name][stale] *= TOTAL_DECAY**skipped_days
    is_other = np.ones(len(history), np.bool_)
    is_other[indexes] = False
    return current, history.compress(is_other)


def add_yesterday(current: Records, rows: Records, day: int) -> None:
    """Add yesterday's visits and reports from USER_DAY `rows` to the same users' `current` rows."""
    current["day"] = day
    current["last_report_day"][rows["reported_yesterday"]] = day
    current["report_total"] = TOTAL_DECAY * current["report_total"] + rows["reported_yesterday"]
    current["visit_total"] = TOTAL_DECAY * current["visit_total"] + rows["visit_counts"][:, 0]


def decode_doses(current: Records) -> Doses:
    """Return the `doses` of `current`. The axes are decay, channel (friends last) and user."""
    doses = np.moveaxis(current["doses"], 0, -1)
    return np.asarray(np.multiply(doses, 1 / _DOSE_SCALE, dtype=np.float32, order="C"))


def add_expiring_doses(current: Records, rows: Records, doses: Doses) -> None:
    """Add the oldest day of `doses` and of friends' reports, which the next snapshot lacks."""
    totals = decode_doses(current)
    totals *= DOSE_DECAYS[:, None, None]
    totals[:, :-1] += doses[-1].sum(axis=0)
    totals[:, -1] += rows["friend_reports"][:, -1].astype(np.float32)
    totals *= _DOSE_SCALE
    current["doses"] = np.moveaxis(totals.clip(0, _MAX_DOSE, out=totals).astype(np.uint16), -1, 0)


def merge_history(current: Records, others: Records, day: int, retention_days: float) -> Records:
    """Return both sets of rows in digest order, without what has expired by `day`."""
    history = join_records([current, others], HISTORY)
    has_expired = history["last_report_day"] <= day - retention_days
    history["last_report_day"][has_expired] = NEVER_REPORTED
    history["report_total"][has_expired] = 0
    is_active = history["day"] > day - min(INACTIVE_DAYS, retention_days)
    kept = np.flatnonzero(is_active | ~has_expired)
    return history.take(kept[np.argsort(history["digest"][kept], kind="stable")])


def compute_report_ratios(current: Records) -> Floats:
    """Return each user's reports over the number that their visits predict, shrunk towards 1."""
    reports, visits = current["report_total"].astype(np.float64), current["visit_total"]
    return np.asarray((1 + reports) / (1 + visits * reports.sum() / max(visits.sum(), 1)))
