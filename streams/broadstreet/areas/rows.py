"""Reading an open day's rows from Redis in parts, so that no worker holds a whole day."""

import time
from collections.abc import Iterator

import numpy as np

from broadstreet.areas.revisions import find_excluded_revisions
from broadstreet.store.area_counts import (
    CHUNKS_PER_READ,
    LEGACY_PARTITION,
    SICK_AUTHOR_PARTITION,
    AreaStore,
)
from broadstreet_models.areas.deduplication import deduplicate_posts
from broadstreet_models.areas.row_encoding import (
    HOUR_SHIFT,
    SYNDROME_BITS,
    Digests,
    migrate_facts,
)
from broadstreet_models.arrays import Ints, iter_groups, search_sorted


def read_day_parts(
    area_store: AreaStore, day: int, chunk_counts: list[int], withdrawn: Digests
) -> Iterator[tuple[Ints, Ints]]:
    """Yield the parts that `sum_day` takes, without the `withdrawn` posts.

    `chunk_counts` are the lengths of the partitions of `day`.
    """

    def read_partitions(*numbers: int) -> tuple[Digests, Ints]:
        rows = area_store.read_rows(day, {number: chunk_counts[number] for number in numbers})
        return deduplicate_posts(rows["post"].copy(), rows["fact"].copy(), withdrawn)

    sick_posts, sick_authors = read_partitions(SICK_AUTHOR_PARTITION)
    part_indices = np.cumsum(chunk_counts[:SICK_AUTHOR_PARTITION]) // CHUNKS_PER_READ
    if chunk_counts[LEGACY_PARTITION]:
        part_indices[:] = 0
    for _, numbers in iter_groups(part_indices):
        posts, facts = read_partitions(*numbers.tolist())
        if chunk_counts[LEGACY_PARTITION]:
            facts = migrate_facts(facts, posts)
        sick_rows = np.flatnonzero(facts & 1)
        # Format 1 stored no author hash, so there the area and mark stand in.
        authors = (facts[sick_rows] & ((1 << HOUR_SHIFT) - 1)) << SYNDROME_BITS
        indices, found = search_sorted(sick_posts, posts[sick_rows])
        authors[found] = sick_authors[indices[found]]
        yield facts, authors


class WithdrawnPosts:
    """The digests of deleted posts, and of replaced revisions."""

    def __init__(self, area_store: AreaStore) -> None:
        self._area_store = area_store
        self.posts: Digests = np.empty(0, np.uint64)  # sorted
        self._deleted, self._revisions = self.posts, self.posts
        self._last_deletion_id = self._last_revision_id = "0-0"
        self.created_at_s = time.monotonic()

    @property
    def last_id(self) -> str:
        """Identifies the entries that have been read."""
        return f"{self._last_deletion_id} {self._last_revision_id}"

    def refresh(self) -> None:
        read = self._area_store.read_withdrawn
        deleted, self._last_deletion_id = read(self._last_deletion_id)
        revisions, self._last_revision_id = read(self._last_revision_id, "revised")
        if len(deleted) or len(revisions):
            self._deleted = _merge_sorted(self._deleted, np.sort(deleted))
            self._revisions = np.concatenate([self._revisions, revisions])
            excluded = find_excluded_revisions(self._revisions, self._deleted)
            self.posts = _merge_sorted(self._deleted, excluded) if len(excluded) else self._deleted


def _merge_sorted(first: Digests, second: Digests) -> Digests:
    return np.insert(first, np.searchsorted(first, second), second)
