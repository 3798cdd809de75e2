"""A time-limited right to write, which Redis enforces on every script."""

import time
import uuid
from collections.abc import Sequence

from broadstreet.store.connection import RedisValue, ScriptCall, Store
from broadstreet.store.errors import FencedError

_RENEWALS_PER_DURATION = 5


class FencedLease:
    """Once it is claimed, every script of `store` carries its deadline and fails after it.

    A subclass claims and renews it with scripts that take `keys`, then `holder` and the duration in
    ms, and that return the new deadline in ms or nil.
    """

    def __init__(self, store: Store, keys: Sequence[str], holder: str | None = None) -> None:
        self._store, self._keys, self.holder = store, keys, holder or uuid.uuid4().hex
        self._duration_s = store.settings.session_seconds
        self._renewal_interval_s = self._duration_s / _RENEWALS_PER_DURATION
        self._deadline_ms, self._valid_until = 0, 0.0

    def check_validity(self) -> None:
        """Raise `FencedError` if the lease may have expired. For writes that Redis cannot fence."""
        if time.monotonic() > self._valid_until:
            raise FencedError(
                f"the lease was not renewed within BROADSTREET_SESSION_SECONDS={self._duration_s:g}"
            )

    def _extend_deadline(self, script: str, *args: RedisValue) -> bool:
        """Run `script` with `args` appended, and return whether it granted a new deadline."""
        request_time = time.monotonic()
        call = ScriptCall(script, self._keys, [self.holder, round(self._duration_s * 1000), *args])
        [deadline_ms] = self._store.run_scripts(call)
        if deadline_ms:
            self._deadline_ms, self._valid_until = deadline_ms, request_time + self._duration_s
            self._store.get_deadline_ms = lambda: self._deadline_ms
        return bool(deadline_ms)
