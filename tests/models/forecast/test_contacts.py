import numpy as np
import pytest

from broadstreet_models.forecast.contacts import (
    DAILY,
    DAILY_PER_HEAD,
    HOURLY,
    HOURLY_PER_HEAD,
    find_contacts,
    sum_doses,
)
from broadstreet_models.forecast.stays import deduplicate_stays, find_main_cells, pack_stay

DIGESTS, CELL_IDS = np.array([-7, 3, 11, 12]), np.array([900, 500])
REPORT_HOURS_AGO = np.array([10, -1, -1, -1])
# (user, cell, hours ago). User 0 reported between their first visit and the other three.
VISITS = [(0, 0, 30), (0, 0, 5), (0, 0, 4), (0, 0, 3), (1, 0, 30), (2, 0, 30), (2, 0, 5), (3, 1, 5)]


def build_stays(visits):
    return deduplicate_stays(np.array([pack_stay(*visit) for visit in visits * 2]))


def find_owned_contacts(is_owned):
    return find_contacts(build_stays(VISITS), REPORT_HOURS_AGO, is_owned, DIGESTS, CELL_IDS)


def test_doses_are_split_by_day_and_by_the_time_of_the_report():
    doses = sum_doses(find_owned_contacts(np.ones(4, bool)), DIGESTS)
    expected = np.zeros_like(doses)
    expected[1, 0, HOURLY, 1:3], expected[1, 0, HOURLY_PER_HEAD, 1:3] = 1, 0.5
    expected[1, 0, DAILY, 1:3], expected[1, 0, DAILY_PER_HEAD, 1:3] = 2, 1
    expected[0, 1, [HOURLY, HOURLY_PER_HEAD], 2] = 1
    expected[0, 0, [DAILY, DAILY_PER_HEAD], 2] = 2
    np.testing.assert_array_equal(doses, expected)


def test_shards_contacts_give_the_same_doses_in_any_order():
    is_first = np.array([True, False, True, False])
    parts = np.concatenate([find_owned_contacts(~is_first), find_owned_contacts(is_first)])
    whole = find_owned_contacts(np.ones(4, bool))
    np.testing.assert_array_equal(sum_doses(parts[::-1].copy(), DIGESTS), sum_doses(whole, DIGESTS))


@pytest.mark.parametrize(("visits", "expected"), [([], 900), ([(0, 1, 9)], 500)])
def test_the_main_cell_has_the_most_stays_or_else_the_highest_id(visits, expected):
    stays = build_stays([(0, 0, 1), (0, 1, 2), *visits])
    assert find_main_cells(stays, CELL_IDS, 1).tolist() == [expected]
