"""`broadstreet.label_friends`."""

import time
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, Unpack

import numpy as np

from broadstreet.api.inputs import FilePath, Input, Inputs, open_input_files
from broadstreet.api.table import Table
from broadstreet.core.console import show_progress
from broadstreet.core.errors import UserError
from broadstreet.core.output_files import require_writable
from broadstreet.files.read_options import ReadOptions, resolve_read_options, track_reading
from broadstreet.friends.dataset import Dataset, build_dataset
from broadstreet.friends.input_files import read_files
from broadstreet.friends.job import JobConfig, JobResult, LabelJob
from broadstreet.settings import Settings
from broadstreet_models.friends.label_config import RESTARTS, SOURCES, LabelConfig
from broadstreet_models.friends.labeling import Labels


class FriendLabels:
    """`summary` has the fields of `friends --json`."""

    def __init__(self, summary: JobResult, dataset: Dataset, labels: Labels) -> None:
        self.summary, self._dataset, self._labels = summary, dataset, labels

    @cached_property
    def labels(self) -> Table:
        """A row for each direction of each friendship, with the columns of `friends --out`."""
        users, graph = np.array(self._dataset.users, object), self._dataset.graph
        columns = {
            "user": users[graph.owners],
            "friend": users[graph.friends],
            "local": self._labels.local,
            "lpma": self._labels.lpma,
            "source": np.array(SOURCES, object)[self._labels.source],
        }
        return Table({name: column.tolist() for name, column in columns.items()})


def label_friends(
    follows: Input,
    *,
    homes: Input | None = None,
    posts: Inputs | None = None,
    method: Literal["best", "lpma"] = "best",
    link_probabilities: tuple[float, float] | None = None,
    restarts: int = RESTARTS,
    seed: int = 0,
    out: FilePath | None = None,
    estimates: FilePath | None = None,
    settings: Settings | None = None,
    **read_options: Unpack[ReadOptions],
) -> FriendLabels:
    """Label each friendship in `follows` as local or distant. Needs no servers.

    The parameters are the options of `broadstreet friends`. `link_probabilities` is P_local and
    P_nonlocal. Raises `UserError` for an invalid value or unusable input.
    """
    started, settings = time.monotonic(), settings or Settings.from_environment()
    context = resolve_read_options(read_options)
    if method not in ("best", "lpma"):
        raise UserError(f"`method` must be 'best' or 'lpma'; got {method!r}")
    if link_probabilities and not 0 < link_probabilities[1] < link_probabilities[0] < 1:
        raise UserError(
            f"`link_probabilities` must have 1 > P_local > P_nonlocal > 0; got {link_probabilities}"
        )
    if restarts < 1 or seed < 0:
        raise UserError(
            f"`restarts` must be over 0 and `seed` not negative; got {restarts}, {seed}"
        )
    with open_input_files() as files:
        config = JobConfig(
            LabelConfig(method == "lpma", link_probabilities, restarts, seed),
            files.resolve(follows, "follows"),
            None if homes is None else files.resolve(homes, "homes"),
            tuple(files.resolve_all(posts, "posts")),
            Path(out) if out else None,
            Path(estimates) if estimates else None,
        )
        require_writable([config.out, config.estimates], config.inputs)
        with track_reading(context, config.inputs):
            input_files = read_files(config, settings, context)
    assert input_files.friendships
    dataset = build_dataset(input_files.friendships, input_files)
    job = LabelJob(settings, config, partial(show_progress, total=1))
    labels, summary = job.label_friends(dataset)
    summary.seconds = round(time.monotonic() - started, 2)
    return FriendLabels(summary, dataset, labels)
