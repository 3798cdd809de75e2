from pathlib import Path
from typing import Annotated

import typer

from broadstreet.cli.common.model_options import (
    DEFAULT_PREVALENCE,
    PANEL,
    Labelled,
    Prevalence,
    print_metrics,
)
from broadstreet.cli.common.output import JsonFlag, print_json
from broadstreet.cli.common.read_options import (
    Columns,
    Encoding,
    create_read_context,
    track_reading,
)
from broadstreet.core.console import print_message, show_progress
from broadstreet.core.errors import UserError
from broadstreet.core.output_files import STDOUT, open_output_file, require_writable
lazy from broadstreet.classifier.corpus import read_corpus
lazy from broadstreet_models.text import training
lazy from broadstreet_models.text.classifier import ModelError
lazy from broadstreet_models.text.metrics import compute_metrics

commands = typer.Typer()


@commands.command(rich_help_panel=PANEL)
def train(
    files: Labelled,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the model.")],
    ordinary: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Unlabelled ordinary posts. May be repeated."),
    ] = None,
    pool: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Unlabelled posts about health, for the cascade."),
    ] = None,
    prevalence: Prevalence = DEFAULT_PREVALENCE,
    as_json: JsonFlag = False,
    columns: Columns = None,
    encoding: Encoding = None,
) -> None:
    """Fit a classifier to labelled posts, and measure it by cross-validation."""
    inputs = [*files, *(pool or ()), *(ordinary or ())]
    if out == STDOUT:
        raise UserError("the metrics go to standard output, so --out must name a file")
    require_writable([out], inputs)

    context = create_read_context(columns, encoding=encoding)
    with track_reading(context, inputs):
        corpus = read_corpus(files, pool or (), ordinary or (), context)
    try:
        with show_progress("Training", training.FOLD_COUNT + 1) as advance:
            result = training.train(corpus, prevalence, advance)
    except ModelError as error:
        raise UserError(str(error)) from None
    with open_output_file(out, private=False) as file:
        file.write(result.classifier.to_bytes())

    is_sick, is_labelled = corpus.kinds == training.SICK, corpus.kinds <= training.SICK
    metrics = compute_metrics(result.held_out_scores[is_labelled], is_sick[is_labelled], prevalence)
    cascade = {
        "cascade_sick": result.cascade_sick_count,
        "cascade_other": result.cascade_other_count,
    }
    if as_json:
        print_json([{"model": str(out)} | metrics._asdict() | cascade])
    else:
        print_metrics(metrics, "Labelled posts, each held out in turn")
    if pool or ordinary:
        print_message(
            f"The cascade labelled {result.cascade_sick_count:,} sick and "
            f"{result.cascade_other_count:,} other."
        )
    if not ordinary and prevalence < is_sick[is_labelled].mean() / 10:
        print_message(
            f"The threshold is strict, to suit 1 sick post in {1 / prevalence:,.0f}. Add ordinary "
            "posts with --ordinary to improve it, or set --prevalence."
        )
    print_message(f"Wrote {out}. Use it with --model or BROADSTREET_MODEL.")
