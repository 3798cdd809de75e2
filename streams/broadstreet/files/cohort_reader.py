"""Reading only the records of the cohort's members."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress
from pathlib import Path

import numpy as np

from broadstreet.files import read_cohort
from broadstreet.files.follows import read_follows
from broadstreet.files.posts import read_posts
from broadstreet.files.read_context import ReadContext
from broadstreet.privacy.cohort import CohortFilter
from broadstreet.schema.records import Notice, Posts
from broadstreet.settings import Settings

FollowRow = tuple[str, str, bool, bool]


class CohortReader:
    """Reads files, and drops the records of users outside `settings.cohort`, if that is set."""

    def __init__(self, context: ReadContext, settings: Settings) -> None:
        self._context, self._settings = context, settings
        members = read_cohort(Path(settings.cohort)) if settings.cohort else None
        self.cohort = CohortFilter(members)

    def read_posts(self, path: Path) -> Iterator[tuple[Posts, list[Notice]]]:
        """Yield the posts and notices of the file `path`, in batches."""
        for decoded in read_posts(path, self._context, self._settings):
            posts, notices = decoded.posts, self.cohort.filter_notices(decoded.notices)
            if not (is_member := self.cohort.contains(posts.user)).all():
                posts = posts.take(np.flatnonzero(is_member))
            self._count_excluded(len(decoded.posts) - len(posts))
            self._count_excluded(len(decoded.notices) - len(notices))
            yield posts, notices

    def read_follows(self, path: Path, notices: list[Notice]) -> Iterator[list[FollowRow]]:
        """Yield the follows of the file `path`, and add its forget notices to `notices`."""
        for follower, followee, mutual, active in read_follows(path, self._context, notices):
            are_members = self.cohort.contains(follower) & self.cohort.contains(followee)
            self._count_excluded(len(follower) - int(are_members.sum()))
            rows = zip(follower, followee, mutual.tolist(), active.tolist(), strict=True)
            yield list(compress(rows, are_members.tolist()))

    def _count_excluded(self, count: int) -> None:
        self._context.counts += Counter(not_in_cohort=count)
        self._context.used_count -= count
