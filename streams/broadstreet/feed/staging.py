"""Staging the records of files on disk, with the posts in time order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from broadstreet.classifier.examples import build_no_examples_error, read_examples
from broadstreet.core.console import show_progress
from broadstreet.core.processes import create_temporary_directory
from broadstreet.feed.record_reader import create_record_reader
from broadstreet.files import jsonl_encoder
from broadstreet.files.cohort_reader import CohortReader
from broadstreet.files.column_scope import exclude_post_positions
from broadstreet.files.read_context import ReadContext, get_display_name
from broadstreet.files.read_options import track_reading
from broadstreet.files.spool import Spool
from broadstreet.privacy.withdrawal_notices import date_scrubs
from broadstreet.schema.records import Notice
from broadstreet.settings import Settings
from broadstreet_models.arrays import hash_values
from broadstreet_models.event_time.summary import ActivitySummary

_KINDS = ("posts", "notices", "follows", "labels")
_LABEL_BATCH_SIZE = 10_000


class InputPaths(NamedTuple):
    posts: Sequence[Path] = ()
    follows: Sequence[Path] = ()
    labels: Sequence[Path] = ()

    @property
    def paths(self) -> list[Path]:
        return [*self.posts, *self.follows, *self.labels]

    @property
    def topics(self) -> tuple[str, ...]:
        names = ("tweets", "follows", "labels")
        return tuple(name for name, paths in zip(names, self, strict=True) if paths)


@dataclass(slots=True)
class FileTimeStatistics:
    """The times of one file's posts."""

    name: str
    post_count: int = 0
    late_count: int = 0  # before `late_before_s`
    last_s: int = 0


class StagedRecords:
    """Records ready to send. Use `create_staging`, and call `add_inputs` once."""

    def __init__(self, directory: Path, late_before_s: int) -> None:
        self._late_before_s = late_before_s
        self.posts, self.notices, self.follows, self.labels = (Spool(directory / k) for k in _KINDS)
        self.files: list[FileTimeStatistics] = []
        self.activity: ActivitySummary | None = None  # if set, `add_inputs` adds every post to it
        self._is_sorted, self._previous_s = True, 0

    def __len__(self) -> int:
        return sum(self.get_counts().values())

    def get_counts(self) -> dict[str, int]:
        """Return the number of staged records of each kind."""
        return {kind: getattr(self, kind).count for kind in _KINDS}

    def add_inputs(self, inputs: InputPaths, context: ReadContext, settings: Settings) -> None:
        """Read `inputs`. Raises `UserError` for an unreadable file, or if no row is usable."""
        reader = create_record_reader(context, settings)
        undated_scrubs: list[Notice] = []
        for path in inputs.posts:
            self._add_posts(path, reader, undated_scrubs)
        if self.posts.count:  # notices are sent first, so a worker could not date these
            undated_scrubs = date_scrubs(undated_scrubs, max(file.last_s for file in self.files))
        self.notices.add(jsonl_encoder.encode_notices(undated_scrubs))
        if inputs.posts:
            context.require_rows()  # before follows add to `used_count`
        with exclude_post_positions(context, bool(inputs.posts)):
            for path in inputs.follows:
                self._add_follows(path, reader)
            if inputs.labels:
                self._add_labels(inputs.labels, context)
        context.require_rows()

    def sort_posts(self) -> None:
        """Sort the posts by time, unless they were read in order."""
        if not self._is_sorted:
            self.posts.sort()

    def _add_labels(self, paths: Sequence[Path], context: ReadContext) -> None:
        rows = read_examples(paths, context, labels=True)
        while batch := list(islice(rows, _LABEL_BATCH_SIZE)):
            labels = [
                {"text": row.text, "sick": row.label > 0} for row in batch if row.text.strip()
            ]
            context.counts += Counter(no_text=len(batch) - len(labels))
            self.labels.add(jsonl_encoder.encode_lines(labels))
        if not self.labels.count:
            raise build_no_examples_error(context)

    def _add_follows(self, path: Path, reader: CohortReader) -> None:
        notices: list[Notice] = []
        for rows in reader.read_follows(path, notices):
            self.follows.add(
                jsonl_encoder.encode_notices(notices) + jsonl_encoder.encode_follows(rows)
            )
            notices.clear()
        self.follows.add(jsonl_encoder.encode_notices(notices))

    def _add_posts(self, path: Path, reader: CohortReader, undated_scrubs: list[Notice]) -> None:
        self.files.append(statistics := FileTimeStatistics(get_display_name(path)))
        for posts, notices in reader.read_posts(path):
            undated_scrubs += (notice for notice in notices if notice.is_undated_scrub)
            self.notices.add(
                jsonl_encoder.encode_notices(n for n in notices if not n.is_undated_scrub)
            )
            if not len(posts):
                continue
            self.posts.add(jsonl_encoder.encode_posts(posts))
            self._is_sorted &= bool((np.diff(posts.time, prepend=self._previous_s) >= 0).all())
            self._previous_s = int(posts.time[-1])
            if self.activity:
                self.activity.add(posts.time, hash_values(posts.user))
            statistics.post_count += len(posts)
            statistics.late_count += int((posts.time < self._late_before_s).sum())
            statistics.last_s = max(statistics.last_s, int(posts.time.max()))


@contextmanager
def create_staging(late_before_s: int = 0) -> Iterator[StagedRecords]:
    """Yield an empty `StagedRecords` in a private directory, removed however the process ends.

    Posts before `late_before_s` are counted as late.
    """
    with create_temporary_directory() as directory:
        yield StagedRecords(directory, late_before_s)


def stage_inputs(
    staged: StagedRecords, inputs: InputPaths, context: ReadContext, settings: Settings
) -> None:
    """Read `inputs` into `staged` and sort the posts, with progress bars."""
    with track_reading(context, inputs.paths):
        staged.add_inputs(inputs, context, settings)
    with show_progress("Sorting"):
        staged.sort_posts()
