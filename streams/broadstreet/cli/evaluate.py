from itertools import zip_longest

import typer
lazy import numpy as np

from broadstreet.cli.common.model_options import (
    DEFAULT_PREVALENCE,
    PANEL,
    Labelled,
    Model,
    Prevalence,
    print_metrics,
)
from broadstreet.cli.common.output import JsonFlag, print_json, print_table, stdout
from broadstreet.cli.common.read_options import (
    Columns,
    Encoding,
    create_read_context,
    track_reading,
)
lazy from broadstreet.classifier.examples import build_no_examples_error, read_examples
lazy from broadstreet.classifier.loader import load_model
lazy from broadstreet_models.text.metrics import compute_metrics, rank_phrases

commands = typer.Typer()

_MAX_PHRASES = 20
_MAX_EXPLAINED_POSTS = 20_000


@commands.command(rich_help_panel=PANEL)
def evaluate(
    files: Labelled,
    model: Model = None,
    prevalence: Prevalence = DEFAULT_PREVALENCE,
    as_json: JsonFlag = False,
    columns: Columns = None,
    encoding: Encoding = None,
) -> None:
    """Measure a classifier on labelled posts, and show the phrases with the most weight."""
    classifier, context = load_model(model), create_read_context(columns, encoding=encoding)
    with track_reading(context, files):
        rows = list(read_examples(files, context, labels=True))
    if not rows:
        raise build_no_examples_error(context)
    texts, is_sick = [row.text for row in rows], np.array([row.label == 1 for row in rows])
    metrics = compute_metrics(classifier.score_texts(texts), is_sick, prevalence)
    phrases = rank_phrases(classifier, texts[:: 1 + len(texts) // _MAX_EXPLAINED_POSTS])
    positive = [phrase for phrase in phrases if phrase.weight > 0][:_MAX_PHRASES]
    negative = [phrase for phrase in reversed(phrases) if phrase.weight < 0][:_MAX_PHRASES]
    if as_json:
        features = {"positive_features": positive, "negative_features": negative}
        feature_fields = {
            name: [phrase._asdict() for phrase in group] for name, group in features.items()
        }
        print_json([metrics._asdict() | feature_fields])
        return
    print_metrics(metrics)
    if phrases:
        stdout.print()
        pairs = zip_longest(positive, negative, fillvalue=(None, None))
        headings = ["for sick", "weight", "against", "weight"]
        print_table(headings, ((*one[:2], *other[:2]) for one, other in pairs))
