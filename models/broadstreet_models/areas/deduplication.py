"""Deduplication of one day's posts by digest."""

import numpy as np

from broadstreet_models.areas.row_encoding import Digests
from broadstreet_models.arrays import Ints, mark_run_starts, search_sorted


def deduplicate_posts(posts: Digests, values: Ints, excluded: Digests) -> tuple[Digests, Ints]:
    """Return the distinct `posts` that are not in the sorted `excluded`, sorted, with `values`.

    Where copies of a post have different values, as when the classifier has learnt in between,
    the greatest is kept: for one time and area, that is the sick fact.
    """
    order = np.argsort(posts)
    posts, values = posts[order], values[order]
    if not (is_first := mark_run_starts(posts)).all():
        posts, values = posts[is_first], np.maximum.reduceat(values, np.flatnonzero(is_first))
    if len(excluded) > len(posts):
        removed = np.flatnonzero(search_sorted(excluded, posts)[1])
    else:
        indices, found = search_sorted(posts, excluded)
        removed = indices[found]
    if not len(removed):
        return posts, values
    return np.delete(posts, removed), np.delete(values, removed)
