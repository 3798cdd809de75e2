"""Writing a generation of labels to Redis in small chunks, then making it current atomically."""

import time
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise

import msgspec
import numpy as np

from broadstreet.store.connection import RedisValue, ScriptCall
from broadstreet.store.friend_job_lock import JobLock
from broadstreet.store.friend_labels import CODE_LENGTH, FriendLabels
from broadstreet_models.arrays import Ints
from broadstreet_models.digests import compute_digests
from broadstreet_models.friends.graph import FriendGraph, ProgressCallback
from broadstreet_models.friends.label_config import SOURCES
from broadstreet_models.friends.labeling import Labels

_EDGES_PER_WRITE = 5000  # a few milliseconds of Redis's time
_INITIALS = np.array([ord(source[0]) for source in SOURCES], np.uint8)


class LabelWriter:
    """Writes `labels` under `lock`, omitting every user who is erased while it is held."""

    def __init__(self, lock: JobLock, users: list[str], graph: FriendGraph, labels: Labels) -> None:
        self._lock, self._users, self._graph, self._labels = lock, users, graph, labels
        self._store, self._label_store = lock.store, FriendLabels(lock.store)
        self._names = np.array(users, object)
        self._erased = np.zeros(len(users), np.bool_)
        self._ttl_ms = self._store.settings.retention_s * 1000

    def write(self, on_progress: ProgressCallback) -> None:
        """Write all labels to the unpublished generation."""
        total = len(self._graph.friends)
        for start in range(0, total, _EDGES_PER_WRITE):
            edges = np.arange(start, min(start + _EDGES_PER_WRITE, total))
            self._remove_erased()
            endpoints = self._graph.owners[edges], self._graph.friends[edges]
            self._write_edges(edges[~(self._erased[endpoints[0]] | self._erased[endpoints[1]])])
            on_progress(len(edges) / total)

    def publish(self, counts: Mapping[str, int | str]) -> None:
        """Make the written generation current. `counts` become its summary."""
        lock = self._lock
        keys = self._label_store.make_control_keys("lock", "erased", "generation", "summary")
        summary = {"generation": lock.generation, "published": int(time.time()), **counts}
        # The pointer expires first, so that no reader sees a partly expired generation.
        expires_ms = lock.started_ms + round(self._ttl_ms * 0.999)
        args = lock.holder, lock.generation, msgspec.json.encode(summary), expires_ms
        published = False
        while not published:
            self._remove_erased()
            [published] = self._store.run_scripts(ScriptCall("labels_publish", keys, args))

    def _write_edges(self, edges: Ints) -> None:
        graph, labels = self._graph, self._labels
        codes = np.full((len(edges), CODE_LENGTH), ord("0"), np.uint8)
        codes[:, 0] += labels.local[edges]
        codes[:, 1] += labels.lpma[edges]
        codes[:, 2] = _INITIALS[labels.source[edges]]
        codes[:, 3] += labels.local[graph.reverse_edges[edges]]
        owners, starts = np.unique(graph.owners[edges], return_index=True)
        spans = list(pairwise([*starts.tolist(), len(edges)]))
        names, packed = self._names[graph.friends[edges]].tolist(), codes.tobytes()
        self._store.run_per_key(
            "labels_write",
            [
                self._label_store.make_key(self._lock.generation, user)
                for user in self._names[owners]
            ],
            ["\n".join(names[start:stop]) for start, stop in spans],
            [packed[start * CODE_LENGTH : stop * CODE_LENGTH] for start, stop in spans],
            args=[self._lock.started_ms + self._ttl_ms],
        )

    def _remove_erased(self) -> None:
        """Delete from this generation the users whose erasure has been requested."""
        offsets, friends, erased = self._graph.offsets, self._graph.friends, list[int]()
        while erased := self._exchange_erasures(removed=erased):
            for user in np.flatnonzero(np.isin(self._digests, erased)):
                self._erased[user] = True
                friend_names = self._names[friends[offsets[user] : offsets[user + 1]]]
                self._label_store.remove_user(
                    self._lock.generation, self._users[user], friend_names
                )

    def _exchange_erasures(self, removed: list[int]) -> list[int]:
        """Acknowledge the digests in `removed`, and return those that remain to be removed."""
        keys = self._label_store.make_control_keys("lock", "erased", "generations")
        args: list[RedisValue] = [self._lock.holder, self._lock.generation, *removed]
        [erased] = self._store.run_scripts(ScriptCall("labels_begin_write", keys, args))
        return list(map(int, erased))

    @cached_property
    def _digests(self) -> Ints:
        return compute_digests(self._users)
