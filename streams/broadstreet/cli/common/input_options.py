"""The file arguments of `feed`, `replay` and `inspect`."""

from pathlib import Path
from typing import Annotated

import typer

PostFiles = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        help="Posts, in any order: JSON, CSV or Parquet, compressed or not. - is standard input.",
        show_default=False,
    ),
]
FollowFiles = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="Who follows whom: follower,followee or user,friend."),
]
LabelFiles = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="Corrections for the classifier to learn from: text,sick."),
]
