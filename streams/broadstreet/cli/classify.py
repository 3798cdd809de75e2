import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from broadstreet.cli.common.model_options import PANEL, Model, replace_unprintable
from broadstreet.cli.common.output import JsonFlag, print_json
from broadstreet.cli.common.read_options import Columns, Encoding, create_read_context
from broadstreet.core.console import print_message
lazy from broadstreet.api.classification import classify_texts
lazy from broadstreet.classifier.predictions import Prediction

commands = typer.Typer()


@commands.command(rich_help_panel=PANEL)
def classify(
    file: Annotated[Path, typer.Argument(help="Rows with `text`, or - for standard input.")],
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the phrases that moved each score most.")
    ] = False,
    model: Model = None,
    as_json: JsonFlag = False,
    columns: Columns = None,
    encoding: Encoding = None,
) -> None:
    """Score each row's text; above 0 is sick. Prints JSON Lines when piped. Needs no servers."""
    counts: Counter[bool] = Counter()

    def print_batch(predictions: list[Prediction]) -> None:
        if sys.stdout.isatty() and not as_json:
            _print_lines(predictions, heading=not counts)
        else:
            print_json(predictions)
        counts.update(prediction.sick for prediction in predictions)

    context = create_read_context(columns, encoding=encoding)
    classify_texts(file, model=model, explain=explain, on_batch=print_batch, context=context)
    print_message(f"sick: {counts[True]:,} of {counts.total():,}")


def _print_lines(predictions: list[Prediction], *, heading: bool) -> None:
    """Print fixed-width columns, because a table would have to wait for the last row."""
    lines = [f"{'line':>7} {'score':>6}  sick  text"] if heading else []
    for prediction in predictions:
        score = "" if prediction.score is None else f"{prediction.score:+.2f}"
        text = f"({prediction.note}) {prediction.text}" if prediction.note else prediction.text
        lines.append(
            f"{prediction.line:>7} {score:>6}  {'yes' if prediction.sick else 'no':4}  {text}"
        )
        lines += [
            f"{contribution:>+27.2f}  {phrase}"
            for phrase, contribution in (prediction.why or {}).items()
        ]
    for line in lines:
        print(replace_unprintable(line))
