"""Selects the sentence model's examples, trains it, and calibrates it to the linear model."""

import random
from itertools import compress
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from broadstreet_models.text.classifier import Classifier
from broadstreet_models.text.excerpts import Excerpt, extract_excerpts
from broadstreet_models.text.sentence_model import is_uncertain
from broadstreet_models.text.training import ORDINARY, OTHER, POOL, SICK, UNSURE
from corpus.recipe import SOURCES, Post
from corpus.sentence_export import export_network
from corpus.sentence_training import SentenceNetwork, build_vocabulary

_LAYER_COUNT, _EPOCH_COUNT = 3, 2
_MIN_LINEAR_SCORE = -0.75  # a post below this teaches nothing about uncertain ones
_SOURCE_SHARES = {"written": 0.45, "pattern": 0.17}  # so that real posts are the majority
_ORDINARY_SHARE = 0.3
_TARGETS = {OTHER: 0, ORDINARY: 0, UNSURE: 0.25, SICK: 1}


def build_sentence_model(
    linear: Classifier, training: list[Post], validation: list[Post], directory: Path
) -> int:
    """Write the second stage of `linear` to `directory`, and return its number of examples."""
    vocabulary, words = build_vocabulary(post.text for post in training)

    def extract_post_excerpts(posts: list[Post]) -> list[Excerpt]:
        texts = [post.text for post in posts]
        return extract_excerpts(texts, linear.lexicon, linear.weights, vocabulary)

    examples, network = _select_examples(linear, training), SentenceNetwork(words, _LAYER_COUNT)
    targets = np.array([_TARGETS[post.kind] for post in examples])
    network.fit(extract_post_excerpts(examples), targets, _EPOCH_COUNT)

    labelled = [post for post in validation if post.kind != POOL]
    scores = linear.compute_linear_scores([post.text for post in labelled])
    uncertain = list(compress(labelled, is_uncertain(scores)))
    logits = network.compute_logits(extract_post_excerpts(uncertain))
    regression = LogisticRegression(alpha=0.1).fit(
        np.column_stack([scores[is_uncertain(scores)], logits]),
        [post.kind == SICK for post in uncertain],
    )
    # In units of the linear score, so that the sum is 0 where the odds are even.
    [[linear_weight, logit_weight]], [intercept] = regression.coef_, regression.intercept_
    scale, offset = float(logit_weight / linear_weight), float(intercept / linear_weight)
    export_network(network, vocabulary, scale, offset, directory)
    return len(examples)


def _select_examples(linear: Classifier, posts: list[Post]) -> list[Post]:
    scores, rng = linear.compute_linear_scores([post.text for post in posts]), random.Random(0)
    candidates = compress(posts, scores > _MIN_LINEAR_SCORE)
    denials = [post for post in posts if post.source == "denial"]  # few, so most count twice
    return [post for post in candidates if rng.random() < _get_sampling_share(post)] + denials


def _get_sampling_share(post: Post) -> float:
    if post.kind == ORDINARY:
        return _ORDINARY_SHARE if SOURCES[post.source].stream_weight else 0
    return 0 if post.kind == POOL else _SOURCE_SHARES.get(post.source, 1)
