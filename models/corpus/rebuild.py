"""Rebuilds the shipped model: `python -m corpus.rebuild DIRECTORY`. See docs/model-card.md."""

import sys
from dataclasses import replace
from pathlib import Path

from broadstreet_models.text.classifier import SHIPPED_MODEL_PATH, Classifier
from broadstreet_models.text.metrics import select_threshold
from broadstreet_models.text.sentence_model import SHIPPED_DIRECTORY
from broadstreet_models.text.training import SICK, Trainer
from corpus.recipe import (
    PREVALENCE,
    Split,
    build_corpus,
    read_public_posts,
    select_stream_posts,
    select_training_posts,
)
from corpus.sentence_recipe import build_sentence_model


def main(directory: Path) -> None:
    public = read_public_posts(directory)
    posts = select_training_posts(public)
    classifier, _ = Trainer(build_corpus(posts)).fit()
    validation = build_corpus(select_stream_posts(public, Split.VALIDATION))
    scores, is_sick = classifier.score_texts(validation.texts), validation.kinds == SICK
    threshold = select_threshold(scores, is_sick, validation.threshold_weights, PREVALENCE)
    SHIPPED_MODEL_PATH.write_bytes(replace(classifier, bias=-threshold).to_bytes())
    shipped = Classifier.load()
    print(f"wrote the linear model {shipped.compute_fingerprint()} from {len(posts):,} posts")
    held_out = [post for post in public if post.split is Split.VALIDATION]
    example_count = build_sentence_model(shipped, posts, held_out, SHIPPED_DIRECTORY)
    print(f"wrote the sentence model from {example_count:,} posts")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
