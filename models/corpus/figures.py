"""Prints the model card's figures: `python -m corpus.figures DIRECTORY [--cascade]`."""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score, f1_score

from broadstreet_models.arrays import Bools, Floats
from broadstreet_models.text.classifier import Classifier
from broadstreet_models.text.metrics import compute_metrics
from broadstreet_models.text.training import ORDINARY, POOL, SICK, UNSURE, Trainer
from corpus.recipe import (
    PREVALENCE,
    Post,
    Split,
    build_corpus,
    read_lines,
    read_public_posts,
    select_stream_posts,
    select_training_posts,
)

_RESAMPLE_COUNT = 400


class ScoredPosts(NamedTuple):
    scores: Floats
    is_sick: Bools


def score_posts(classifier: Classifier, posts: list[Post]) -> ScoredPosts:
    is_sick = np.array([post.kind == SICK for post in posts])
    return ScoredPosts(classifier.score_texts([post.text for post in posts]), is_sick)


def select_flu_posts(public: list[Post]) -> list[Post]:
    """Return the labelled validation posts of lamb2013_flu."""
    flu = (post for post in public if post.source == "lamb2013_flu" and post.kind < POOL)
    return [post for post in flu if post.split is Split.VALIDATION]


def select_validation_mixture(public: list[Post]) -> list[Post]:
    """Return the validation streams without timelines2009, which alone exceeds `PREVALENCE`."""
    posts = select_stream_posts(public, Split.VALIDATION)
    return [post for post in posts if post.source != "timelines2009"]


def compute_mixture_weights(posts: list[Post]) -> Floats:
    """Return weights that make `PREVALENCE` of `posts` sick.

    They scale sentiment140 if it is present, and otherwise only the sick posts.
    """
    is_sick = np.array([post.kind == SICK for post in posts])
    is_sentiment140 = np.array([post.source == "sentiment140" for post in posts])
    is_scaled, excess = is_sentiment140 if is_sentiment140.any() else is_sick, is_sick - PREVALENCE
    return np.where(is_scaled, -excess[~is_scaled].sum() / excess[is_scaled].sum(), 1)


def format_mixture_metrics(classifier: Classifier, posts: list[Post]) -> str:
    """Return the metrics at `PREVALENCE`, with a bootstrap interval for F1."""
    (scores, is_sick), weights = score_posts(classifier, posts), compute_mixture_weights(posts)
    average_precision = average_precision_score(is_sick, scores, sample_weight=weights)
    rows = np.flatnonzero(is_sick | (scores > 0))  # true negatives do not affect F1
    is_sick, flags, weights = is_sick[rows], scores[rows] > 0, weights[rows]
    draws = np.random.default_rng(0).poisson(size=(_RESAMPLE_COUNT, len(rows)))
    resampled = [f1_score(is_sick, flags, sample_weight=weights * draw) for draw in draws]
    low, high = np.quantile(resampled, [0.025, 0.975])
    true_positives = weights @ (is_sick & flags)
    return (
        f"F1 {f1_score(is_sick, flags, sample_weight=weights):.2f} ({low:.2f}-{high:.2f}), "
        f"precision {true_positives / (weights @ flags):.2f}, "
        f"recall {true_positives / (weights @ is_sick):.2f}, "
        f"average precision {average_precision:.3f}"
    )


def print_figures(classifier: Classifier, public: list[Post]) -> None:
    test = select_stream_posts(public, Split.TEST)
    streams = {
        "test": test,
        "validation": select_validation_mixture(public),
        "timelines2009": [post for post in public if post.source == "timelines2009"],
    }
    for name, posts in streams.items():
        print(f"{name} at 1 in 1,000:", format_mixture_metrics(classifier, posts))
        certain = [post for post in posts if post.kind != UNSURE]
        print("  without unsure posts:", format_mixture_metrics(classifier, certain))
        linear = replace(classifier, sentence_model=None)
        print("  without the sentence model:", format_mixture_metrics(linear, posts))
    for name in "sentiment140", "tweeteval":
        posts = [post for post in test if post.source == name]
        print(f"test, {name}:", compute_metrics(*score_posts(classifier, posts), PREVALENCE))
    flu = score_posts(classifier, select_flu_posts(public))
    print("lamb2013_flu:", compute_metrics(*flu, PREVALENCE))
    for name in "test-denials.txt", "validation-denials.txt":
        flags = classifier.predict(read_lines(name))
        print(f"{name} not flagged: {(~flags).sum()} of {len(flags)}")
    counts = Counter((post.source, post.split.name, post.kind) for post in public)
    print("posts:", *sorted(counts.items()), sep="\n  ")


def print_cascade_figures(public: list[Post]) -> None:
    """Print the average precision with and without the unlabelled posts."""
    training = select_training_posts(public)
    validation = select_validation_mixture(public)
    weights = compute_mixture_weights(validation)
    for name, excluded in ("cascade", []), ("no pool", [POOL]), ("neither", [POOL, ORDINARY]):
        corpus = build_corpus([post for post in training if post.kind not in excluded])
        scores, is_sick = score_posts(Trainer(corpus).fit()[0], validation)
        print(f"{name}: {average_precision_score(is_sick, scores, sample_weight=weights):.3f}")


if __name__ == "__main__":
    public_posts = read_public_posts(Path(sys.argv[1]))
    if "--cascade" in sys.argv:
        print_cascade_figures(public_posts)
    else:
        print_figures(Classifier.load(), public_posts)
