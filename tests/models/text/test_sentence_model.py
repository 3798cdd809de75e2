"""The second stage, through the shipped classifier."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import compress

import numpy as np
import pytest

from broadstreet_models.text.classifier import SENTENCE_TERM, SHIPPED_MODEL_PATH, Classifier
from broadstreet_models.text.corrections import Corrector
from broadstreet_models.text.excerpts import MAX_EXCERPT_LENGTH, extract_excerpts
from broadstreet_models.text.sentence_model import SHIPPED_DIRECTORY, SentenceModel, is_uncertain
from corpus import recipe

MODEL = Classifier.load()


@pytest.fixture(scope="module")
def uncertain():
    """Model-written posts that the sentence model reads."""
    texts = recipe.read_lines("written-sick.txt") + recipe.read_lines("written-other.txt")
    texts = list(compress(texts, is_uncertain(MODEL.compute_linear_scores(texts))))
    return random.Random(0).sample(texts, 150)


def load_without_cache():
    return replace(MODEL, sentence_model=SentenceModel(SHIPPED_DIRECTORY))


def extract_excerpt(text):
    vocabulary = MODEL.sentence_model.vocabulary
    return extract_excerpts([text], MODEL.lexicon, MODEL.weights, vocabulary)[0]


def test_only_uncertain_posts_are_read(uncertain):
    texts = ["", "nice day out", "I have a fever and a sore throat", *uncertain[:5]]
    is_changed = MODEL.score_texts(texts) != MODEL.compute_linear_scores(texts)
    assert is_changed.tolist() == [False] * 3 + [True] * 5
    assert [SENTENCE_TERM in MODEL.explain(text) for text in texts] == is_changed.tolist()


def test_a_score_depends_on_neither_the_batch_nor_other_threads(uncertain):
    expected, model = load_without_cache().score_texts(uncertain), load_without_cache()
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(lambda text: model.score_texts([text])[0], uncertain[::-1]))
    assert scores[::-1] == expected.tolist()


def test_an_excerpt_is_the_part_of_a_long_post_that_is_about_health():
    filler = "we walked along the river, and then. " * 40
    excerpt = extract_excerpt(f"{filler} I have the flu. {filler}")
    assert extract_excerpt("flu")[1] in excerpt
    assert len(excerpt) <= len(extract_excerpt("a? " * 100)) == MAX_EXCERPT_LENGTH
    assert np.isfinite(MODEL.sentence_model.score_excerpt(extract_excerpt("a? " * 100)))


@pytest.mark.parametrize("sick", [True, False])
def test_an_accepted_label_wins_over_both_stages(uncertain, sick):
    opposed = list(compress(uncertain, MODEL.predict(uncertain) != sick))
    is_linear_right = (MODEL.compute_linear_scores(opposed) > 0) == sick
    assert is_linear_right.any()
    accepted_count = 0
    for text in [*compress(opposed, is_linear_right), *opposed[:10]]:
        corrector = Corrector(MODEL, np.zeros_like(MODEL.weights))
        if corrector.learn(text, sick):
            accepted_count += 1
            assert MODEL.with_corrections(corrector.corrections).predict([text])[0] == sick, text
    assert accepted_count >= 10


def test_only_the_shipped_weights_have_a_second_stage(tmp_path):
    (tmp_path / "copy").write_bytes(SHIPPED_MODEL_PATH.read_bytes())
    (tmp_path / "own").write_bytes(replace(MODEL, bias=0.0).to_bytes())
    assert Classifier.load(tmp_path / "copy").sentence_model is MODEL.sentence_model
    assert Classifier.load(tmp_path / "own").sentence_model is None


def test_the_weights_take_under_30_megabytes():
    assert sum(path.stat().st_size for path in SHIPPED_DIRECTORY.iterdir()) < 30e6
