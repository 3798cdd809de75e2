import json
import os
import pickle
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from broadstreet_models.text import lexicon
from broadstreet_models.text.classifier import SHIPPED_MODEL_PATH, Classifier, ModelError
from broadstreet_models.text.features import MAX_TOKENS, extract_features, format_phrase
from broadstreet_models.text.tokenizer import split_words

MODEL = Classifier.load()
FRAGMENTS = ["i", "have", "the", "flu", "sick", "of", "my", "son", "sore", "throat", ".", "?", "🤒"]
POSTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=30).map(" ".join)


def test_a_post_without_health_words_has_only_ngram_features():
    text = "I like tea."
    phrases = [
        format_phrase(code, split_words(text))
        for code in extract_features([text], MODEL.lexicon).codes
    ]
    assert sorted(phrases) == ["i", "i like", "i like tea", "like", "like tea", "tea"]


@given(st.lists(POSTS, max_size=4), st.integers(0, 300))
def test_a_score_does_not_depend_on_the_batch(texts, padding):
    expected = [MODEL.score_texts([text])[0] for text in texts]
    assert MODEL.score_texts(["i have the flu"] * padding + texts)[padding:].tolist() == expected


@given(POSTS)
def test_an_explanation_sums_to_the_score(text):
    assert MODEL.bias + sum(MODEL.explain(text).values()) == pytest.approx(
        MODEL.score_texts([text])[0]
    )


def test_repeated_words_and_tokens_past_the_limit_are_ignored():
    assert MODEL.score_texts(["flu " * 50]) == MODEL.score_texts(["flu " * 500])
    assert not MODEL.predict(["la " * MAX_TOKENS + "I have the flu"])[0]


def test_kernels_pass_bounds_checks(tmp_path):
    script = """
from broadstreet_models.text.classifier import Classifier
model = Classifier.load()
for fragment in ["flu ", "flu.", "a?", "i flu ", "sore ", "🤒", "a'", "\\u2019", "x:/", "@", "é"]:
    for times in 0, 1, 2, 30, 1500:
        model.score_texts([fragment * times])
        model.score_texts([fragment * times] * 3)
"""
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()


def test_inference_imports_no_training_library():
    script = """
import sys, broadstreet.classifier.online_learner
print({"sklearn", "scipy.stats"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_the_lexicon_fits_its_class_ranges_and_matches_the_shipped_model():
    groups = tomllib.loads(SHIPPED_MODEL_PATH.with_name("lexicon.toml").read_text("utf-8"))
    starts = [lexicon.PEOPLE, lexicon.CONTEXT, lexicon.HEALTH, lexicon.INFECTION, 127]
    sizes = [len(groups[name]) for name in ("people", "context", "health", "infection")]
    assert (sizes <= np.diff(starts)).all()
    assert np.count_nonzero(MODEL.lexicon) < lexicon.TABLE_SIZE / 3
    assert (lexicon.read_lexicon() == MODEL.lexicon).all(), "rebuild the weights"


def test_a_model_file_round_trips(tmp_path):
    (tmp_path / "copy").write_bytes(MODEL.to_bytes())
    assert Classifier.load(tmp_path / "copy").to_bytes() == SHIPPED_MODEL_PATH.read_bytes()


def test_a_first_release_model_keeps_its_scores_and_fingerprint():
    directory = Path(__file__).with_name("first_release")
    model, recorded = (
        Classifier.load(directory / "own.model"),
        (directory / "own.json").read_text("utf-8"),
    )
    fingerprint, scores = json.loads(recorded).values()
    assert model.score_texts(list(scores)).tolist() == pytest.approx(
        list(scores.values()), abs=1e-9
    )
    assert model.compute_fingerprint() == fingerprint, "its corrections are stored under this"


def test_every_health_phrase_passes_the_prefilter():
    groups = tomllib.loads(SHIPPED_MODEL_PATH.with_name("lexicon.toml").read_text("utf-8"))
    for phrases in [*groups["health"].values(), *groups["infection"].values()]:
        for phrase in phrases.split(","):
            ngram_count = 3 * len(split_words(phrase))
            assert len(extract_features([phrase], MODEL.lexicon).codes) > ngram_count, phrase


@given(st.integers(-(2**63), 2**63 - 1), st.integers(0, 2**32 - 1))
def test_extend_hash_matches_unsigned_arithmetic(sequence, item):
    bits = sequence % 2**64
    expected = ((bits ^ bits >> 29) + item) * 0x2545F4914F6CDD1D
    assert (lexicon.extend_hash(sequence, item) - expected) % 2**64 == 0


def edit_model_file(**changes):
    return msgspec.msgpack.encode(msgspec.msgpack.decode(SHIPPED_MODEL_PATH.read_bytes()) | changes)


@pytest.mark.parametrize(
    ("build_file", "cause"),
    [
        (lambda: b"", "not a valid model"),
        (lambda: SHIPPED_MODEL_PATH.read_bytes()[:-9], "not a valid model"),
        (lambda: pickle.dumps({"weights": []}), "not a valid model"),
        (lambda: edit_model_file(broadstreet_model=99), "format 99, not 1; train it again"),
        (lambda: edit_model_file(bias=float("nan")), "not a valid model"),
        (
            lambda: edit_model_file(slots=b"\xff" * 4, weights=b"00", commonness=b"0"),
            "not a valid model",
        ),
        (lambda: edit_model_file(lexicon=b"\x01" * 4 * lexicon.TABLE_SIZE), "not a valid model"),
    ],
)
def test_an_invalid_model_file_is_rejected_with_its_cause(tmp_path, build_file, cause):
    (tmp_path / "bad").write_bytes(build_file())
    with pytest.raises(ModelError, match=re.escape(cause)):
        Classifier.load(tmp_path / "bad")
