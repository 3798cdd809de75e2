from itertools import product

import numpy as np
import pytest

from broadstreet_models.text.classifier import Classifier
from broadstreet_models.text.corrections import Corrector
from broadstreet_models.text.drift import BLOCK_SIZE, DriftMonitor
from tests.support.labels import SLANG, SLANG_UNSEEN, build_slang_labels, build_wrong_labels

BASE = Classifier.load()
PREFIXES = ["I love", "I miss", "going to", "just got", "back at", "so much", "I need", "still at"]
SUFFIXES = ["you", "work", "home", "school", "it", "the game", "this", "my day", "a new one"]
ORDINARY_POSTS = [
    "stuck at home with the kids",
    "woke up with a smile",
    "I've got the tickets again",
]


def learn_labels(labels, corrections=None):
    corrector = Corrector(BASE, np.zeros_like(BASE.weights) if corrections is None else corrections)
    return corrector, [corrector.learn(**label) for label in labels]


@pytest.mark.parametrize("word", ["zorp", "manky", "grotty", "🥴"])
def test_a_few_labels_teach_a_word_and_not_the_words_around_it(word):
    unseen = SLANG_UNSEEN.replace("zorp", word)
    corrector, accepted = learn_labels(build_slang_labels(word))
    assert all(accepted)
    assert corrector.predict(unseen)
    assert not any(map(corrector.predict, ORDINARY_POSTS))
    assert not BASE.predict([unseen])[0]


def test_a_false_positive_can_be_corrected():
    text = "I have a bad fever for Quidditch"
    assert BASE.predict([text])[0]
    corrector, _ = learn_labels([{"text": text, "sick": False}])
    assert not corrector.predict(text)
    assert corrector.predict("I have a bad fever")


def test_restored_corrections_continue_identically():
    labels = SLANG + build_wrong_labels() + build_slang_labels("blick")
    first, _ = learn_labels(labels[:12])
    first.predict("predicting changes nothing")
    assert (
        learn_labels(labels[12:], first.corrections)[0].corrections
        == learn_labels(labels)[0].corrections
    ).all()


@pytest.mark.parametrize(
    "labels",
    [
        build_wrong_labels() * 10,
        [{"text": " ".join(words), "sick": True} for words in product(PREFIXES, SUFFIXES)],
    ],
    ids=["nobody is sick", "everybody is"],
)
def test_the_guard_limits_many_wrong_labels(labels):
    corrector, accepted = learn_labels(labels)
    assert not all(accepted)
    assert corrector.predict("I've been so ill with the flu")
    assert not corrector.predict("I took my dog to the park today")


def test_corrections_already_past_the_limits_accept_only_valid_labels():
    inherited = -0.2 * BASE.weights
    assert all(learn_labels([{"text": "zorp", "sick": True}], inherited)[1])
    assert not any(learn_labels([{"text": "I have the flu", "sick": False}], inherited)[1])


def test_a_label_with_no_words_changes_nothing():
    corrector, _ = learn_labels([{"text": "", "sick": True}, {"text": "@ana !!", "sick": True}])
    assert not corrector.corrections.any()


@pytest.mark.parametrize("batch_size", [7, 5000])
def test_drift_is_reported_for_an_increase_and_not_for_noise(batch_size):
    random, monitor = np.random.default_rng(0), DriftMonitor()

    def sample_rate(share, blocks):
        for _ in range(blocks * BLOCK_SIZE // batch_size):
            monitor.add(random.random(batch_size) < share)
        return monitor.read()

    assert sample_rate(0.001, 10) is None
    assert sample_rate(0.001, 300) == (pytest.approx(1, abs=0.2), None)
    assert sample_rate(0.005, 100).drifted_from == pytest.approx(1, abs=0.6)
