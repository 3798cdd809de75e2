"""`broadstreet.classify_texts`."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Unpack

lazy import pandas
lazy import polars

from broadstreet.api.inputs import FilePath, Input, InputFiles, is_instance_of, open_input_files
from broadstreet.api.table import Table
from broadstreet.classifier.examples import read_rows
from broadstreet.classifier.loader import load_model
from broadstreet.classifier.predictions import Prediction, predict_rows
from broadstreet.files.read_context import STDIN
from broadstreet.files.read_options import ReadOptions, resolve_read_options, track_reading
from broadstreet.settings import Settings


def classify_texts(
    texts: Input | Sequence[str | None] | pandas.Series | polars.Series,
    *,
    model: FilePath | None = None,
    explain: bool = False,
    on_batch: Callable[[list[Prediction]], None] | None = None,
    **read_options: Unpack[ReadOptions],
) -> Table:
    """Return a row for each of `texts`, in order, with the fields of `classify --json`.

    A single string is a path. `model` defaults to `BROADSTREET_MODEL`, or the shipped model.
    `explain` adds the phrases that moved each score most. With `on_batch`, the predictions are
    passed to it as they are made, and the table is empty. Raises `UserError` for unusable input.
    """
    model = model or Settings.from_environment().model
    classifier = load_model(Path(model) if model else None)
    context = resolve_read_options(read_options)
    predictions: list[Prediction] = []
    with open_input_files() as files:
        path = _resolve_texts(texts, files)
        context.live = path == STDIN
        # A progress bar would overwrite rows that `on_batch` prints to the terminal.
        with track_reading(context, [path], show_bar=not (on_batch and sys.stdout.isatty())):
            for rows in read_rows(path, context, labels=False):
                (on_batch or predictions.extend)(predict_rows(classifier, rows, explain=explain))
    context.require_rows()
    columns = {
        name: [getattr(prediction, name) for prediction in predictions]
        for name in Prediction.__struct_fields__
    }
    if explain:  # as pairs, because every row has other phrases
        columns["why"] = [
            [{"phrase": phrase, "share": share} for phrase, share in (why or {}).items()]
            for why in columns["why"]
        ]
    else:
        del columns["why"]
    return Table(columns)


def _resolve_texts(texts: Any, files: InputFiles) -> Path:
    if is_instance_of(texts, "pandas", "Series"):
        texts = texts.to_numpy(object, na_value=None).tolist()
    elif is_instance_of(texts, "polars", "Series"):
        texts = texts.to_list()
    if isinstance(texts, list | tuple):
        return files.write_rows(({"text": text} for text in texts), "texts")
    return files.resolve(texts, "texts")
