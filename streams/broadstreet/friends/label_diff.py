"""Comparing new labels with the current generation."""

from itertools import chain, repeat

import numpy as np

from broadstreet.friends.job import LabelChanges
from broadstreet.store.friend_labels import CODE_LENGTH, FriendLabels
from broadstreet_models.friends.graph import FriendGraph, ProgressCallback
from broadstreet_models.friends.label_config import LPMA
from broadstreet_models.friends.labeling import Labels

_USERS_PER_READ = 20_000
_UNLABELED = -1


def compare_labels(
    stored: FriendLabels,
    users: list[str],
    graph: FriendGraph,
    labels: Labels,
    lpma_only: bool,
    on_progress: ProgressCallback,
) -> LabelChanges:
    """Count the differences between `stored` and `labels`, which a job with `lpma_only` made."""
    local = labels.local
    previous_labels = np.full(len(local), _UNLABELED, np.int8)
    was_counted = np.ones(len(local), np.bool_)  # a friend with no label counts
    generation = stored.read_current_generation()
    index_by_user = {user: index for index, user in enumerate(users)}
    for start in range(0, len(users) if generation.number else 0, _USERS_PER_READ):
        entries = stored.read(generation.number, users[start : start + _USERS_PER_READ])
        names, texts = zip(*entries, strict=True)
        owners = np.repeat(np.arange(start, start + len(entries)), list(map(len, names)))
        friends = np.fromiter(map(index_by_user.get, chain(*names), repeat(-1)), np.int64)
        codes = np.frombuffer("".join(texts).encode(), np.uint8).reshape(-1, CODE_LENGTH)
        was_local = codes[:, 0] == ord("1")
        was_ignored = (codes[:, 2] == ord("l")) & (not generation.lpma_only)
        edges = slice(*graph.offsets[[start, start + len(entries)]])
        pairs = graph.owners[edges].astype(np.int64) << 32 | graph.friends[edges]
        _, new_rows, old_rows = np.intersect1d(pairs, owners << 32 | friends, return_indices=True)
        previous_labels[edges][new_rows] = was_local[old_rows]
        was_counted[edges][new_rows] = (was_local | was_ignored)[old_rows]
        on_progress(len(entries) / len(users))
    is_counted = local | ((labels.source == LPMA) & (not lpma_only))
    return LabelChanges(
        new=int((previous_labels == _UNLABELED).sum()),
        now_local=int((local & (previous_labels == 0)).sum()),
        now_distant=int((~local & (previous_labels == 1)).sum()),
        users=int(np.count_nonzero(np.bincount(graph.owners[was_counted != is_counted]))),
    )
