"""Builds a training corpus from a user's files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from broadstreet.classifier.examples import build_no_examples_error, read_examples
from broadstreet.core.errors import UserError
from broadstreet.files.read_context import ReadContext
from broadstreet_models.text.training import ORDINARY, OTHER, POOL, SICK, Corpus

MAX_POSTS = 500_000

_WEIGHTS = {SICK: 1, OTHER: 1, POOL: 0.5, ORDINARY: 0.05}


def read_corpus(
    labelled: Sequence[Path], pool: Sequence[Path], ordinary: Sequence[Path], context: ReadContext
) -> Corpus:
    """Read each text once, so that none is both trained on and held out. Its last label wins."""
    kinds: dict[str, int] = {}
    for paths, unlabelled_kind in (labelled, None), (ordinary, ORDINARY), (pool, POOL):
        for row in read_examples(paths, context, labels=unlabelled_kind is None):
            if row.text in kinds:
                context.counts["repeat"] += 1
            if unlabelled_kind is None:
                kinds[row.text] = SICK if row.label else OTHER
            else:
                kinds.setdefault(row.text, unlabelled_kind)
            if len(kinds) > MAX_POSTS:
                raise UserError(f"training takes up to {MAX_POSTS:,} posts; use a sample")
        if not kinds:
            raise build_no_examples_error(context)
    kind_column = np.array(list(kinds.values()))
    weights = np.array([_WEIGHTS[kind] for kind in kinds.values()], float)
    return Corpus(list(kinds), kind_column, weights, (kind_column != POOL).astype(float))
