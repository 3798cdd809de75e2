import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from broadstreet_models.interner import Interner, KeyIndex


def check_against_dict(interner, batches, convert):
    """Intern each of `batches` through `convert`, and return the distinct values in order."""
    expected = {}
    for values in batches:
        known = [expected[value] for value in values if value in expected]
        assert interner.find_indexes(convert(values)).tolist() == known
        indexes = interner.intern(convert(values))
        assert indexes.tolist() == [expected.setdefault(value, len(expected)) for value in values]
        if len(values) % 2 and convert is list:
            assert interner.get_texts(indexes) == values
    assert len(interner) == len(expected)
    return list(expected)


@given(st.lists(st.lists(st.text("ab é\n", max_size=3), max_size=60)))
def test_ids_are_indexed_in_order_of_first_occurrence(batches):
    interner = Interner()
    expected = check_against_dict(interner, batches, list)
    assert interner.texts.tolist() == expected
    interner.retain_texts(np.arange(len(expected))[::-2])
    assert interner.texts.tolist() == expected[::-2]
    assert interner.get_texts(interner.intern(expected)) == expected


@given(st.lists(st.lists(st.integers(-3, 3) | st.integers(-(2**63), 2**63 - 1), max_size=60)))
def test_distinct_integers_get_distinct_indexes(batches):
    index = KeyIndex()
    expected = check_against_dict(index, batches, lambda values: np.array(values, np.int64))
    assert index.keys.tolist() == expected
