"""Erasing users from the follow graph without waiting for the friends job."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from broadstreet.store.connection import Store
from broadstreet.store.follow_graph import FollowGraph
from broadstreet.store.friend_labels import FriendLabels


class GraphEraser:
    """Erases links and current labels at once, and a job's other labels in a background thread.

    `on_erased` is called, in either thread, with users whose erasure is complete.
    """

    def __init__(self, store: Store, on_erased: Callable[[Sequence[str]], None]) -> None:
        self._graph, self._labels, self._on_erased = (
            FollowGraph(store),
            FriendLabels(store),
            on_erased,
        )
        self._executor = ThreadPoolExecutor(1, "graph-eraser")
        self._futures: deque[Future[None]] = deque()

    def erase_users(self, users: Sequence[str]) -> None:
        """Start to erase `users`. Raises the error of any earlier erasure that has failed."""
        while self._futures and self._futures[0].done():
            self._futures.popleft().result()
        erased_users = []
        for user in users:
            if self._graph.erase(user):
                erased_users.append(user)
            else:
                self._futures.append(self._executor.submit(self._finish_erasure, user))
        if erased_users:
            self._on_erased(erased_users)

    def wait_until_erased(self) -> None:
        """Block until every started erasure is complete, or raise the first one's error."""
        while self._futures:
            self._futures.popleft().result()

    def _finish_erasure(self, user: str) -> None:
        self._labels.finish_erasure(user)
        self._on_erased([user])
