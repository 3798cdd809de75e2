"""Counting only the highest revision of a post.

Each revision's row has its own digest, so replacing a revision is the same as deleting it.
"""

import numpy as np

from broadstreet_models.areas.row_encoding import Digests, mix_hash
from broadstreet_models.arrays import Ints, mark_run_starts, search_sorted


def digest_revisions(originals: Digests, revisions: Ints) -> Digests:
    """Return the digest of each of `revisions` of the posts with the digests `originals`."""
    return np.where(revisions > 0, mix_hash(mix_hash(originals, revisions), revisions), originals)


def pack_revisions(originals: Digests, revisions: Ints) -> Digests:
    """Return each digest in `originals` followed by its entry in `revisions`."""
    return np.column_stack([originals, revisions.view(np.uint64)]).ravel()


def find_excluded_revisions(packed: Digests, deleted: Digests) -> Digests:
    """Return the digests of the replaced revisions, and of the revisions of `deleted` posts.

    `packed` is from `pack_revisions`, and `deleted` is sorted. The result is sorted too.
    """
    order = np.lexsort((~packed[1::2], packed[::2]))  # each post's highest revision first
    originals, revisions = packed[::2][order], packed[1::2][order].view(np.int64)
    is_first = mark_run_starts(originals)
    is_replaced = revisions < revisions[is_first][np.cumsum(is_first) - 1]
    is_excluded = is_replaced | search_sorted(deleted, originals)[1]
    return np.union1d(originals, digest_revisions(originals, revisions)[is_excluded])
