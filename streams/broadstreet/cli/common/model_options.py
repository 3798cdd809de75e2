"""Options and output shared by the classifier's commands."""

from pathlib import Path
from typing import Annotated

import typer

from broadstreet.cli.common.output import print_table
lazy from broadstreet_models.text.metrics import Metrics

PANEL = "Files and models"
DEFAULT_PREVALENCE = 0.001


def _validate_prevalence(value: float) -> float:
    if not 0 < value < 1:
        raise typer.BadParameter("must be between 0 and 1, as in 0.001")
    return value


Labelled = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="Rows with `text`, and `sick` or `label`."),
]
Model = Annotated[
    Path | None,
    typer.Option(
        "--model",
        envvar="BROADSTREET_MODEL",
        metavar="FILE",
        help="A model from `train`. The shipped one if not given.",
    ),
]
Prevalence = Annotated[
    float,
    typer.Option(
        callback=_validate_prevalence, help="The share of sick posts where the model will run."
    ),
]


def replace_unprintable(text: str) -> str:
    """Return `text` with a space for each control character, which a terminal would interpret."""
    return "".join(character if character.isprintable() else " " for character in text)


def print_metrics(metrics: Metrics, title: str | None = None) -> None:
    rows = [
        ("posts", metrics.posts, None),
        ("sick", metrics.sick, None),
        ("flagged", metrics.flagged, None),
        ("precision", metrics.precision, metrics.precision_interval),
        ("recall", metrics.recall, metrics.recall_interval),
        ("F1", metrics.f1, None),
        ("ROC area", metrics.roc_area, None),
        (f"precision at 1 in {1 / metrics.prevalence:,.0f}", metrics.implied_precision, None),
    ]
    cells = (
        (
            name,
            "n/a" if value is None else value,
            interval and f"{interval[0]:.3f} to {interval[1]:.3f}",
        )
        for name, value, interval in rows
    )
    print_table(["", "", "95% interval"], cells, title)
