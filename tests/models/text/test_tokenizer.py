import re
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from broadstreet_models.text.tokenizer import PAUSE, QUESTION, split_words, tokenize

ANY_TEXT = st.text(st.characters() | st.sampled_from("\0\ud800'\u2019@#:/.?l 🤒"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I feel sick.", "i feel sick"),
        ("@ana_b thanks,@ben #Sick", "thanks sick"),
        ("I'm ill, I\u2019ll rest", "im ill i'll rest"),
        ("'quoted' dogs' bowls", "quoted dogs bowls"),
        ("SOOOOO siiick 1000", "soo siick 1000"),
        ("see HTTPS://t.co/a?b=c,d… now", "see <link> now"),
        ("flu🤒🤧\ufe0f☹ café\u00a0ok—yes", "flu 🤒 🤧 ☹ café ok yes"),
        ("a\0b\ud800c", "a b c"),
        ("", ""),
    ],
)
def test_text_is_normalized(text, expected):
    assert split_words(text) == expected.split()


def test_pauses_attach_to_the_preceding_token_of_the_same_post():
    tokens = tokenize(["sick?! me, no", "... yes"])
    assert tokens.pauses.tolist() == [QUESTION, PAUSE, 0, 0]
    assert tokens.offsets.tolist() == [0, 3, 4]


@given(st.text(string.ascii_letters + string.digits + " .,!?#@_-\n"))
def test_plain_text_splits_as_a_regular_expression_would(text):
    normalized = re.sub(r"([a-z])\1\1+", r"\1\1", re.sub(r"@\w*", " ", text.lower()))
    assert split_words(text) == re.findall("[a-z0-9]+", normalized)


@given(st.lists(ANY_TEXT, max_size=5))
def test_a_post_has_the_same_words_in_any_batch(texts):
    batch = tokenize(texts)
    for text, start, end in zip(texts, batch.offsets, batch.offsets[1:], strict=False):
        assert batch.hashes[start:end].tolist() == tokenize([text]).hashes.tolist()
        assert len(split_words(text)) == end - start
