"""The shipped model, on model-written posts and on the public data."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

from broadstreet_models.text.classifier import Classifier
from broadstreet_models.text.metrics import compute_metrics
from broadstreet_models.text.training import Trainer
from corpus import figures, recipe

MODEL = Classifier.load()
REGRESSION_POSTS = tomllib.loads(
    Path(__file__).with_name("regression_posts.toml").read_text("utf-8")
)


@pytest.fixture(scope="module")
def public(shared_data):
    return recipe.read_public_posts(shared_data / "text")


@pytest.mark.parametrize("label", ["sick", "other"])
def test_regression_posts_keep_their_predictions(label):
    texts = np.array(REGRESSION_POSTS[label])
    assert texts[MODEL.predict(texts.tolist()) != (label == "sick")].tolist() == []


@pytest.mark.parametrize("name", ["validation-denials.txt", "test-denials.txt"])
def test_most_held_out_denials_are_not_flagged(name):
    assert MODEL.predict(recipe.read_lines(name)).mean() <= 0.07


def test_validation_metrics(public):
    stream = recipe.select_stream_posts(public, recipe.Split.VALIDATION)
    assert compute_metrics(*figures.score_posts(MODEL, stream), 0.001).f1 > 0.85
    flu = figures.select_flu_posts(public)
    assert compute_metrics(*figures.score_posts(MODEL, flu), 0.001).roc_area > 0.94


def test_nine_of_the_papers_ten_examples_are_flagged_and_none_is_trained_on(public, shared_data):
    paper = shared_data.parent / "papers" / "disease-spread.txt"
    if not paper.exists():
        pytest.skip("the paper is not beside the data")
    examples = paper.read_text("utf-8").split("Table 3: Example")[0].strip().splitlines()[-10:]
    assert MODEL.predict(examples).sum() >= 9
    trained_on = "\n".join(post.text for post in recipe.select_training_posts(public)).lower()
    assert not [example for example in examples if example.lower()[:40] in trained_on]


@pytest.mark.long
def test_the_recipe_gives_the_shipped_weights(public):
    rebuilt, _ = Trainer(recipe.build_corpus(recipe.select_training_posts(public))).fit()
    texts = [post.text for post in public if post.split is recipe.Split.VALIDATION]
    expected = MODEL.compute_linear_scores(texts) - MODEL.bias
    assert rebuilt.score_texts(texts) == pytest.approx(expected, abs=0.05)
