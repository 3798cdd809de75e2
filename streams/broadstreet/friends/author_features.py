"""Deriving authors' word counts and homes from files of posts."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from broadstreet.core.errors import UserError
from broadstreet.files.posts import read_posts
from broadstreet.files.read_context import STDIN, ReadContext
from broadstreet.friends.dataset import AuthorFeatures, KnownHomes
from broadstreet.privacy.post_ids import encode_post_ids
from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.privacy.withdrawal_notices import encode_withdrawals
from broadstreet.schema.records import Notice, Posts
from broadstreet.settings import Settings
from broadstreet_models.arrays import Bools, Floats, Ints
from broadstreet_models.digests import compute_digests
from broadstreet_models.exposure.tombstones import Withdrawals
from broadstreet_models.friends import home_areas
from broadstreet_models.friends.local_words import WordCounts
from broadstreet_models.interner import Interner


def read_author_features(
    paths: Sequence[Path],
    read_context: ReadContext,
    settings: Settings,
    cohort: frozenset[str] | None,
    pseudonymizer: Pseudonymizer,
) -> AuthorFeatures:
    """Read the posts in `paths`. A notice applies to earlier posts too, so any causes a reread."""
    notices: list[Notice] = []
    collector = _FeatureCollector(cohort, pseudonymizer, notices)
    for path in paths:
        for batch in read_posts(path, read_context, settings):
            notices += batch.notices
            if not notices:
                collector.add(batch.posts)
    if notices:
        if not all(path != STDIN and path.is_file() for path in paths):
            raise UserError("posts that hold deletion notices must come from files, not a pipe")
        collector = _FeatureCollector(cohort, pseudonymizer, notices)
        second_context = ReadContext(
            read_context.columns, read_context.zone, read_context.day_first, read_context.encoding
        )
        for path in paths:
            for batch in read_posts(path, second_context, settings):
                collector.add(batch.posts)
    return collector.build_features()


class _FeatureCollector:
    def __init__(
        self, cohort: frozenset[str] | None, pseudonymizer: Pseudonymizer, notices: Sequence[Notice]
    ) -> None:
        self._cohort, self._pseudonymizer = cohort, pseudonymizer
        self._withdrawals = Withdrawals() if notices else None
        if self._withdrawals:
            users = pseudonymizer.get_stored_ids([notice.user for notice in notices])
            self._withdrawals.add(
                encode_withdrawals(notices, users, compute_digests(users), pseudonymizer)[1]
            )
        self._authors = Interner()
        self._words = WordCounts()
        self._visits: list[tuple[Ints, Ints, Floats, Floats]] = [
            (np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0))
        ]

    def add(self, posts: Posts) -> None:
        kept, visit = self._filter_posts(posts)
        authors = self._authors.intern(list(compress(posts.user, kept)))
        self._words.add(authors, list(compress(posts.text, kept)))
        self._visits.append(
            (authors[visit[kept]], posts.time[visit], posts.lat[visit], posts.lon[visit])
        )

    def build_features(self) -> AuthorFeatures:
        authors = self._pseudonymizer.get_stored_ids(self._authors.texts.tolist())
        visits = map(np.concatenate, zip(*self._visits, strict=True))
        homes = home_areas.apply_visits(np.empty(0, home_areas.HOME), *visits)
        located = KnownHomes.from_home_areas(authors, np.arange(len(authors)), homes)
        return AuthorFeatures(authors, self._words, located)

    def _filter_posts(self, posts: Posts) -> tuple[Bools, Bools]:
        """Return which of `posts` may be used, and which of those are visits."""
        kept, visit = np.ones(len(posts), np.bool_), posts.visit
        if self._cohort is not None:
            kept = np.fromiter(map(self._cohort.__contains__, posts.user), np.bool_, len(posts))
        if self._withdrawals:
            users = self._pseudonymizer.get_stored_ids(posts.user)
            facts = compute_digests(users), encode_post_ids(posts.id, users, self._pseudonymizer)
            self._withdrawals.extend_scrubs(*facts, posts.time)
            kept &= ~self._withdrawals.find_covered(*facts, np.zeros_like(visit), posts.time)
            visit = visit & ~self._withdrawals.find_covered(*facts, visit, posts.time)
        return kept, visit & kept
