"""Reading the records that `feed` and `replay` may send."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import override

from broadstreet.files.cohort_reader import CohortReader, FollowRow
from broadstreet.files.read_context import ReadContext
from broadstreet.schema.records import Notice, Posts
from broadstreet.settings import Settings
lazy from broadstreet.feed.minimization import RecordMinimizer


def create_record_reader(context: ReadContext, settings: Settings) -> CohortReader:
    """Return a reader of the cohort's records, minimized if `settings.aggregate_only` is set."""
    return (_MinimizingReader if settings.aggregate_only else CohortReader)(context, settings)


class _MinimizingReader(CohortReader):
    """Yields only what area counts need, and counts the other records as `aggregate_only`."""

    def __init__(self, context: ReadContext, settings: Settings) -> None:
        super().__init__(context, settings)
        self._record_minimizer = RecordMinimizer(settings)

    @override
    def read_posts(self, path: Path) -> Iterator[tuple[Posts, list[Notice]]]:
        for posts, notices in super().read_posts(path):
            deletions = self._record_minimizer.minimize_notices(notices)
            self._context.counts += Counter(aggregate_only=len(notices) - len(deletions))
            yield self._record_minimizer.minimize_posts(posts), deletions

    @override
    def read_follows(self, path: Path, notices: list[Notice]) -> Iterator[list[FollowRow]]:
        row_count = sum(map(len, super().read_follows(path, [])))
        self._context.counts += Counter(aggregate_only=row_count)
        return iter(())
