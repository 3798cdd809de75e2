"""Counts each user's recent contacts with reporters: users who have a retained sick report.

A shard needs only its own users' visits and the reporters'. Crowd sizes come from merging the
CONTACT rows of all shards. Doses are fixed-point, so no sum depends on the order of its terms.
"""

import numpy as np
from numpy.typing import NDArray

from broadstreet_models.arrays import Bools, Ints, Records
from broadstreet_models.forecast.stays import LOOKBACK_HOURS, SLOT_MASK, unpack_stay
from broadstreet_models.interner import factorize_keys
from broadstreet_models.jit import kernel, to_int64

HOURLY, HOURLY_PER_HEAD, DAILY, DAILY_PER_HEAD = range(4)
CHANNEL_COUNT = 4

CONTACT = np.dtype(
    [
        ("digest", "<i8"),
        ("gathering", "<i8"),  # a hash of the cell, with a slot in the low bits
        ("doses", "<u2", 2),  # times _DOSE_SCALE, from two classes of reporter; see `find_contacts`
    ]
)
"""A user's presence at a gathering that a reporter attended: one cell in one hour or one day."""

type Doses = NDArray[np.float32]

_DOSE_SCALE, _MAX_DOSE = 16, (1 << 16) - 1
_SUM_SCALE, _MAX_SUM = 4096, (1 << 31) - 1
_DAILY_SLOT = LOOKBACK_HOURS  # yesterday's; the lower slots are hours before the midnight


def find_contacts(
    stays: Ints, report_hours_ago: Ints, is_owned: Bools, digests: Ints, cell_ids: Ints
) -> Records:
    """Return the CONTACT rows of the users with `is_owned`.

    `report_hours_ago` is the age of each user's oldest retained report, or -1. The doses of an
    hourly gathering count the reporters who attended before their report, and after it. Those of
    a daily gathering count reporters' stays in the cell over the whole lookback, for reports of
    the last LOOKBACK_HOURS and for older ones. Repeated stays count by their square root.
    """
    is_bound = np.ones(len(stays) + 1, np.bool_)
    is_bound[1:-1] = stays[1:] ^ stays[:-1] > SLOT_MASK
    bounds = np.flatnonzero(is_bound)  # of the runs with one user and cell
    table_rows = np.full(len(cell_ids), -1, np.int32)
    totals = _sum_reporter_doses(stays, bounds, report_hours_ago, table_rows)
    contacts = np.empty(len(stays) * 2, CONTACT)  # the unused pages are never touched
    count = _write_contacts(
        stays, bounds, report_hours_ago, is_owned, digests, cell_ids, table_rows, totals, contacts
    )
    return contacts[:count]


def sum_doses(contacts: Records, digests: Ints) -> Doses:
    """Return the doses of the users with distinct `digests`, from all shards' `contacts`.

    The axes are day (yesterday first), class of reporter, channel and user. A per-head channel is
    divided by the number of others at the gathering.
    """
    gatherings = factorize_keys(contacts["gathering"])
    users = factorize_keys(np.concatenate([digests, contacts["digest"]]))[len(digests) :]
    sums = np.zeros((2, 2, CHANNEL_COUNT, len(digests)), np.int32)
    _add_doses(contacts, users, np.bincount(gatherings)[gatherings], sums)
    return np.multiply(sums, 1 / _SUM_SCALE, dtype=np.float32)


@kernel
def _sum_reporter_doses(
    stays: Ints, bounds: Ints, report_hours_ago: Ints, table_rows: NDArray[np.int32]
) -> NDArray[np.int32]:
    """Return doses by row, slot and class. Each cell with a reporter gets a row in `table_rows`."""
    row_count = 0
    for stay in stays:
        user, cell, _ = unpack_stay(stay)
        if report_hours_ago[user] >= 0 and table_rows[cell] < 0:
            table_rows[cell], row_count = row_count, row_count + 1
    totals = np.zeros((row_count, _DAILY_SLOT + 1, 2), np.int32)
    for run in range(len(bounds) - 1):
        start, stop = bounds[run], bounds[run + 1]
        user, cell, _ = unpack_stay(stays[start])
        table_row, age = table_rows[cell], report_hours_ago[user]
        if age >= 0:
            for index in range(start, stop):
                hour = stays[index] & SLOT_MASK
                totals[table_row, hour, to_int64(hour < age)] += _DOSE_SCALE
            dose = int(_DOSE_SCALE * np.sqrt(stop - start))
            totals[table_row, _DAILY_SLOT, to_int64(age >= LOOKBACK_HOURS)] += dose
    return totals


@kernel
def _write_contacts(
    stays: Ints,
    bounds: Ints,
    report_hours_ago: Ints,
    is_owned: Bools,
    digests: Ints,
    cell_ids: Ints,
    table_rows: NDArray[np.int32],
    totals: NDArray[np.int32],
    contacts: Records,
) -> int:
    """Write `contacts` from the results of `_sum_reporter_doses`, and return their number."""
    count = 0
    for run in range(len(bounds) - 1):
        start, stop = bounds[run], bounds[run + 1]
        user, cell, _ = unpack_stay(stays[start])
        if table_rows[cell] < 0 or not is_owned[user]:
            continue
        table_row, age, yesterday_count = table_rows[cell], report_hours_ago[user], 0
        first_contact = count
        for index in range(start, stop):
            hour = stays[index] & SLOT_MASK
            yesterday_count += hour < 24
            if totals[table_row, hour, 0] or totals[table_row, hour, 1]:
                contacts[count].gathering = hour
                for source in range(2):
                    own = _DOSE_SCALE * (age >= 0 and source == (hour < age))
                    dose = totals[table_row, hour, source] - own
                    contacts[count].doses[source] = min(dose, _MAX_DOSE)
                count += 1
        for day in range(2):
            stay_count = stop - start - yesterday_count if day else yesterday_count
            if stay_count:
                contacts[count].gathering = _DAILY_SLOT + day
                for source in range(2):
                    is_own = age >= 0 and source == (age >= LOOKBACK_HOURS)
                    own = is_own * int(_DOSE_SCALE * np.sqrt(stop - start))
                    dose = (totals[table_row, _DAILY_SLOT, source] - own) * np.sqrt(stay_count)
                    contacts[count].doses[source] = min(int(dose), _MAX_DOSE)
                count += 1
        for index in range(first_contact, count):
            contacts[index].digest = digests[user]
            contacts[index].gathering |= cell_ids[cell] * 0x5851F42D4C957F2D & ~SLOT_MASK
    return count


@kernel
def _add_doses(contacts: Records, users: Ints, crowd_sizes: Ints, sums: NDArray[np.int32]) -> None:
    """Add `contacts` to `sums`. `users` and `crowd_sizes` have a value for each contact."""
    for row, user in enumerate(users):
        slot = contacts[row].gathering & SLOT_MASK
        day, channel = (slot // 24, HOURLY) if slot < _DAILY_SLOT else (slot - _DAILY_SLOT, DAILY)
        for source in range(2):
            dose = contacts[row].doses[source] * (_SUM_SCALE // _DOSE_SCALE)
            if dose and user < sums.shape[3]:
                for target in range(channel, channel + 2):
                    total = sums[day, source, target, user] + dose
                    sums[day, source, target, user] = min(total, _MAX_SUM)
                    dose //= max(crowd_sizes[row] - 1, 1)
