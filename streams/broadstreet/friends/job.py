"""The steps that every run of the job shares: labeling, saving files, and counting."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import msgspec

from broadstreet.core.errors import UserError
from broadstreet.friends import export
from broadstreet.friends.dataset import Dataset
from broadstreet.settings import Settings
from broadstreet_models.arrays import Bools
from broadstreet_models.friends.graph import ProgressCallback
from broadstreet_models.friends.label_config import SOURCES, LabelConfig
from broadstreet_models.friends.labeling import Labels, label_edges
from broadstreet_models.friends.locality_model import LocalityModel, find_known_edges
from broadstreet_models.friends.regions import HomeMap
lazy from broadstreet_models.friends.home_estimation import estimate_homes

Stage = Callable[[str], AbstractContextManager[ProgressCallback]]
"""Opens a progress display for a named stage."""


class JobConfig(NamedTuple):
    """The job's options and files. If `follows` is None, the graph and the labels are in Redis."""

    label_config: LabelConfig = LabelConfig()
    follows: Path | None = None
    homes: Path | None = None
    posts: tuple[Path, ...] = ()
    out: Path | None = None
    estimates: Path | None = None

    @property
    def inputs(self) -> list[Path]:
        return [path for path in (self.follows, self.homes, *self.posts) if path]


class LabelChanges(msgspec.Struct, frozen=True):
    """Counts of labels. A friendship has two."""

    new: int
    now_local: int
    now_distant: int
    users: int  # for whom a friend starts or stops counting


class JobResult(msgspec.Struct, kw_only=True):
    """What `friends --json` prints."""

    users: int
    located: int
    friendships: int
    local: dict[str, int]  # labels, by source
    distant: dict[str, int]
    p_local: float
    p_nonlocal: float
    estimated: int | None = None  # homes
    generation: int | None = None
    changes: LabelChanges | None = None
    seconds: float = 0


class LabelJob:
    """One configuration of the job. `stage` reports the progress of each run."""

    def __init__(self, settings: Settings, config: JobConfig, stage: Stage) -> None:
        self.settings, self.config, self.stage = settings, config, stage

    def label_friends(self, dataset: Dataset) -> tuple[Labels, JobResult]:
        """Label every edge of `dataset`, and write the files that the configuration names."""
        users, graph = dataset.users, dataset.graph
        home_map = HomeMap.from_points(dataset.points, self.settings.local_km)
        if self.config.estimates and not home_map.is_located.any():
            raise UserError("--estimates needs some known homes to learn from; give --homes FILE")
        with self.stage("Labeling") as on_progress:
            labels = label_edges(graph, home_map, self.config.label_config, on_progress)
        result = _summarize_labels(dataset, home_map, labels)
        if self.config.out:
            with self.stage("Saving") as on_progress:
                export.save_csv(
                    self.config.out, export.format_labels(users, graph, labels, on_progress)
                )
        if self.config.estimates:
            with self.stage("Estimating homes"):
                result.estimated = self._save_estimates(
                    dataset, home_map, labels, self.config.estimates
                )
        return labels, result

    def _save_estimates(
        self, dataset: Dataset, home_map: HomeMap, labels: Labels, out: Path
    ) -> int:
        """Save estimated homes to `out`, and return their number."""
        graph, seed = dataset.graph, self.config.label_config.seed
        model = labels.model or LocalityModel(
            graph, home_map, find_known_edges(graph, home_map), seed
        )
        estimates = estimate_homes(model, dataset.words, None if labels.model else labels.lpma)
        users = [dataset.users[index] for index in estimates.users]
        points = home_map.centers[estimates.regions]
        export.save_csv(
            out, export.format_estimates(users, points, estimates.confidence, dataset.places)
        )
        return len(users)


def _summarize_labels(dataset: Dataset, home_map: HomeMap, labels: Labels) -> JobResult:
    def count_by_source(mask: Bools) -> dict[str, int]:
        return {
            name: int((mask & (labels.source == index)).sum()) for index, name in enumerate(SOURCES)
        }

    return JobResult(
        users=len(dataset.users),
        located=int(home_map.is_located.sum()),
        friendships=len(labels.local) // 2,
        local=count_by_source(labels.local),
        distant=count_by_source(~labels.local),
        p_local=round(labels.link_probabilities.local, 4),
        p_nonlocal=round(labels.link_probabilities.non_local, 4),
    )
