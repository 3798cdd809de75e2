"""The lock that lets one friends job at a time write a generation of labels."""

import threading
import time
from contextlib import suppress
from typing import Self

from broadstreet.core.errors import UserError
from broadstreet.store.connection import ScriptCall, Store
from broadstreet.store.errors import REDIS_ERRORS, FencedError
from broadstreet.store.fenced_lease import FencedLease
from broadstreet.store.friend_labels import FriendLabels

_POLL_S = 0.1
_EXPIRED_DEADLINE_MS = 1


class JobLockError(UserError):
    """Another job holds the lock, or this job has lost it."""


class JobLock(FencedLease):
    """A context manager that claims the lock, and renews it in a thread.

    Entry and exit both delete every older or unfinished generation except the current one.
    """

    def __init__(self, store: Store) -> None:
        self.store, self._labels = store, FriendLabels(store)
        super().__init__(store, self._labels.make_control_keys("lock", "erased", "counter"))
        self.generation = self.started_ms = 0
        self._stop_requested = threading.Event()
        self._renewal_thread = threading.Thread(target=self._renew_until_stopped, daemon=True)

    def __enter__(self) -> Self:
        try:
            self._claim()
            self.started_ms = self._deadline_ms - round(self._duration_s * 1000)
            self.generation = int(self.store.client.get(self._keys[-1]))
            self._renewal_thread.start()
            self._delete_generations(before=self.generation)
        except BaseException:  # a signal too: `__exit__` is not called
            self._release()
            raise
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        try:
            with suppress(*REDIS_ERRORS):  # the next job deletes them, and the lock expires
                self._delete_generations(before=self.generation + 1)
        finally:
            self._release()
        if isinstance(error, FencedError):
            raise JobLockError(
                "the job lost its lock and published nothing: it stalled for "
                f"BROADSTREET_SESSION_SECONDS={self._duration_s:g}, or Redis lost its data; "
                "run it again"
            ) from None

    def _claim(self) -> None:
        """Claim the lock, waiting as long as a killed job's lock could last."""
        deadline = time.monotonic() + self._duration_s + 5 * _POLL_S
        while not self._extend_deadline("labels_claim"):
            if time.monotonic() > deadline:
                raise JobLockError("another `friends` job is running; this one has changed nothing")
            time.sleep(_POLL_S)

    def _release(self) -> None:
        """Stop renewing, and release the lock if this job holds it."""
        self._stop_requested.set()
        if self._renewal_thread.is_alive():
            self._renewal_thread.join()
        self.store.get_deadline_ms = lambda: 0
        with suppress(*REDIS_ERRORS):
            self.store.run_scripts(ScriptCall("labels_renew", self._keys, [self.holder, 0]))

    def _renew_until_stopped(self) -> None:
        while not self._stop_requested.wait(self._renewal_interval_s):
            with suppress(*REDIS_ERRORS):
                if not self._extend_deadline("labels_renew"):
                    self._deadline_ms = _EXPIRED_DEADLINE_MS

    def _delete_generations(self, before: int) -> None:
        """Delete the stored generations numbered below `before`, except the current one."""
        stored = self.store.client.smembers(*self._labels.make_control_keys("generations"))
        for generation in set(map(int, stored)) - {self._labels.read_generation()}:
            if generation < before:
                self._labels.delete_generation(generation)
