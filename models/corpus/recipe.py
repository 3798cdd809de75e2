"""The public and model-written posts for training, validating and testing the shipped model."""

import gzip
import hashlib
import html
import json
import random
import re
import tomllib
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

import numpy as np

from broadstreet_models.text.training import ORDINARY, OTHER, POOL, SICK, UNSURE, Corpus

PREVALENCE = 0.001


class Split(Enum):
    TRAINING = auto()
    VALIDATION = auto()
    TEST = auto()


class Source(NamedTuple):
    weight: float = 1
    """The sample weight of a labelled post: higher for sources like an unfiltered stream."""
    validation_share: float = 0.25
    test_share: float = 0
    stream_weight: float = 0
    """A post's weight in a mixture with about `PREVALENCE` sick posts; 0 if not a stream."""
    has_loose_negatives: bool = False
    """Whether the source's label 0 includes some sick posts. They count as ordinary posts."""


SOURCES = {
    # Half of sentiment140 was selected for a sad emoticon, so it has far more sick posts.
    "sentiment140": Source(2, test_share=0.25, stream_weight=0.03),
    "tweeteval": Source(4, test_share=0.25, stream_weight=1),
    "lamb2013_flu": Source(),
    "health_keywords": Source(),
    "phm2017": Source(),
    "sentiment140_candidates": Source(validation_share=1 / 32),
    "timelines2009": Source(validation_share=1, stream_weight=1),
    "rhmd": Source(validation_share=0, has_loose_negatives=True),
    "illness2019": Source(0.5, validation_share=0, has_loose_negatives=True),
}

_DIRECTORY = Path(__file__).parent
_LABELS = {"other": OTHER, "unsure": UNSURE, "sick": SICK}
_WEIGHTS = {name: source.weight for name, source in SOURCES.items()}
_WEIGHTS |= {"written": 0.4, "denial": 4, "pattern": 0.3}
_ORDINARY_WEIGHT = 0.2
_FILLS_PER_PATTERN = 60
_MAX_FILLER_LENGTH = 80


class Post(NamedTuple):
    text: str
    source: str
    kind: int
    split: Split = Split.TRAINING


def hash_text(text: str) -> str:
    """Return the key of `text` in labels.tsv, which also determines its split."""
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def read_public_posts(directory: Path) -> list[Post]:
    """Return each distinct post of the `SOURCES` in `directory`, with its label and split."""
    labels = dict(line.split("\t") for line in read_lines("labels.tsv"))
    posts: dict[str, Post] = {}
    for name, source in SOURCES.items():
        with gzip.open(directory / f"{name}.jsonl.gz") as file:
            for row in map(json.loads, file):
                key = hash_text(row["text"])
                kind = _resolve_kind(source, row["label"], labels.get(key))
                split = _resolve_split(source, key)
                posts.setdefault(key, Post(html.unescape(row["text"]), name, kind, split))
    return list(posts.values())


def select_training_posts(public: list[Post]) -> list[Post]:
    """Return the training split of `public` without retweets, and the model-written posts."""
    posts = [p for p in public if p.split is Split.TRAINING and not p.text.startswith("RT @")]
    ordinary = (p.text for p in posts if p.kind == ORDINARY and SOURCES[p.source].stream_weight)
    fillers = [text for text in ordinary if len(text) < _MAX_FILLER_LENGTH]
    return [*posts, *_read_written_posts(), *_fill_patterns(fillers)]


def select_stream_posts(public: list[Post], split: Split) -> list[Post]:
    return [p for p in public if p.split is split and SOURCES[p.source].stream_weight]


def build_corpus(posts: list[Post]) -> Corpus:
    kinds = np.array([post.kind for post in posts])
    weights = np.array([_WEIGHTS[post.source] for post in posts], float)
    return Corpus(
        [post.text for post in posts],
        kinds,
        weights * np.where(kinds == ORDINARY, _ORDINARY_WEIGHT, 1),
        np.array([SOURCES.get(post.source, Source()).stream_weight for post in posts], float),
    )


def read_lines(name: str) -> list[str]:
    return (_DIRECTORY / name).read_text("utf-8").splitlines()


def _resolve_split(source: Source, key: str) -> Split:
    quantile = int(key[:2], 16) / 256
    if quantile < source.validation_share:
        return Split.VALIDATION
    return Split.TEST if quantile >= 1 - source.test_share else Split.TRAINING


def _resolve_kind(source: Source, source_label: int | None, model_label: str | None) -> int:
    if source_label is not None and not source.has_loose_negatives:
        return SICK if source_label else OTHER
    if model_label:
        return _LABELS[model_label]
    return ORDINARY if source.stream_weight or source_label == 0 else POOL


def _read_written_posts() -> Iterator[Post]:
    for label, kind in _LABELS.items():
        for text in read_lines(f"written-{label}.txt"):
            yield Post(text, "written", kind)
    for text in read_lines("written-denials.txt"):
        yield Post(text, "denial", OTHER)


def _fill_patterns(fillers: list[str]) -> Iterator[Post]:
    """Yield random instances of each pattern, both alone and joined to one of `fillers`."""
    grammar = tomllib.loads((_DIRECTORY / "patterns.toml").read_text("utf-8"))
    choose = random.Random(0).choice
    for label, patterns in grammar["patterns"].items():
        for pattern in patterns * _FILLS_PER_PATTERN:
            text = re.sub(r"\{(\w+)\}", lambda slot: choose(grammar["lists"][slot[1]]), pattern)
            filler = choose(fillers)
            for variant in text, choose([f"{filler}. {text}", f"{text}. {filler}"]):
                yield Post(variant, "pattern", _LABELS[label])
