"""The cell windows and the visit history hold the same set of visits."""

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from broadstreet.store.checkpoint import SHARD_COUNT
from broadstreet.store.visit_history import PERIOD_S
from broadstreet.store.windows import WindowStore
from broadstreet_models.digests import compute_digest
from broadstreet_models.exposure.facts import REPORT, Facts, join_facts
from broadstreet_models.exposure.tombstones import DELETE, SCRUB, WITHDRAWAL

ALL_SHARDS = range(SHARD_COUNT)
USERS = ["ana", "a b", "a", "{0}", "*", "é:1"]
ROWS = st.lists(
    st.tuples(
        st.sampled_from(USERS),
        st.sampled_from([-5, 0, 7 << 32, REPORT]),
        st.sampled_from([1, PERIOD_S - 1, PERIOD_S, 5 * PERIOD_S + 9]),
        st.sampled_from([0, 43, 2**63 - 1]),
    ),
    max_size=30,
)


def to_facts(rows):
    columns = np.array([row[1:] for row in rows], np.int64).reshape(-1, 3).T
    return Facts([row[0] for row in rows], *columns)


def to_rows(*chunks):
    facts = join_facts(chunks)
    return sorted(zip(facts.user, *(column.tolist() for column in facts[1:]), strict=True))


def add_rows(store, rows):
    store.run_scripts(*WindowStore(store).build_add_calls(to_facts(rows)))


def assert_stored(store, rows):
    windows = WindowStore(store)
    visits = sorted(row for row in set(rows) if row[1] != REPORT)
    assert to_rows(windows.read_reports()) == sorted(set(rows) - set(visits))
    assert to_rows(*windows.scan_cell_visits()) == visits
    assert to_rows(*windows.scan_shard_visits(ALL_SHARDS)) == visits
    later_visits = [row for row in visits if row[0] in USERS[:3] and row[2] >= PERIOD_S - 1]
    assert to_rows(windows.read_user_visits(USERS[:3], PERIOD_S - 1)) == later_visits


def list_keys(store):
    return list(store.client.scan_iter(match=store.format_key("*"), count=5000))


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(ROWS, ROWS, ROWS)
def test_additions_and_removals_follow_set_semantics(any_store, first, second, removed):
    add_rows(any_store, first)
    add_rows(any_store, second)
    WindowStore(any_store).remove_facts(to_facts(removed))
    assert_stored(any_store, {*first, *second} - set(removed))
    WindowStore(any_store).trim_shards(ALL_SHARDS, 100 * PERIOD_S)
    assert list_keys(any_store) == []


def test_prolific_user_overflows_into_a_string_that_is_removed_too(any_store):
    rows = [("ana", number % 3, PERIOD_S + number, number) for number in range(5000)]
    for chunk in (rows[:100], rows[100:4990], rows[4990:]):
        add_rows(any_store, chunk)
    assert_stored(any_store, rows)
    assert sum(key.endswith(b":ana") for key in list_keys(any_store)) == 1

    windows = WindowStore(any_store)
    withdrawals = [(SCRUB, compute_digest("ana"), 199), (DELETE, compute_digest("ana"), 4000)]
    windows.remove_withdrawn(["ana", "ana"], np.array(withdrawals, WITHDRAWAL))
    assert_stored(any_store, rows[200:4000] + rows[4001:])
    windows.remove_facts(windows.read_user_visits(["ana"]))
    assert not windows.history.contains_user("ana")
    assert not any(b"ana" in key for key in list_keys(any_store))

    add_rows(any_store, rows)
    windows.trim_shards(ALL_SHARDS, 100 * PERIOD_S)
    assert list_keys(any_store) == []


def test_many_reports_with_tied_times_are_each_read_once(store):
    rows = [(f"user{number}", REPORT, number // 12_000, number) for number in range(31_000)]
    add_rows(store, rows)
    assert to_rows(WindowStore(store).read_reports()) == sorted(rows)
    assert to_rows(WindowStore(store).read_reports({"user7", "nobody"})) == [rows[7]]


def test_visits_are_kept_for_trace_days_until_their_whole_period_has_expired(store):
    rows = [("ana", 1, PERIOD_S, 1), ("ana", 1, 2 * PERIOD_S - 1, 2), ("ben", 1, 2 * PERIOD_S, 3)]
    add_rows(store, rows)
    windows, expiry = WindowStore(store), 2 * PERIOD_S - 1 + 7 * 86_400
    windows.trim_shards(ALL_SHARDS, expiry - 1)
    assert_stored(store, rows)
    windows.trim_shards(ALL_SHARDS, expiry)
    assert_stored(store, rows[2:])
