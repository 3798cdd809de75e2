import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from broadstreet.store.window_members import format_members
from broadstreet_models.exposure.facts import Facts

USERS = st.text("ab 0é😷", min_size=1, max_size=5)
NUMBERS = st.integers(-(2**63), 2**63 - 1)


@given(st.lists(st.tuples(USERS, NUMBERS, NUMBERS)), st.randoms())
def test_a_member_is_the_user_the_post_and_the_time(rows, rng):
    posts, times = np.array([row[1:] for row in rows], np.int64).reshape(-1, 2).T
    facts = Facts([user for user, _, _ in rows], np.zeros_like(times), times, posts)
    indexes = rng.sample(range(len(rows)), rng.randint(0, len(rows)))
    expected = [" ".join(map(str, rows[index])) for index in indexes]
    assert format_members(facts, np.array(indexes, np.int64)) == expected
