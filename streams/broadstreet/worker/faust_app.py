"""The Faust application and channel types that `topology` is built from.

Faust's consumer is disabled: it delivers one message at a time, at some 60 times the cost, and
acknowledges messages whose processing failed. Its supervisor must not restart an agent either,
because the next batch would then be stored without the one that failed.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any

import faust
from faust.app.base import BootStrategy

from broadstreet.core.concurrency import await_uninterrupted


class UnbufferedChannel[T](faust.Channel[T]):
    """A channel to one agent. `put` waits until that agent is idle, which gives backpressure."""

    def __init__(self, app: faust.App, *, root: Any = None, **options: Any) -> None:
        super().__init__(app, root=root, **options)
        # The agent reads from a clone, whose `root` is the channel that was declared.
        self._idle: asyncio.Event = root._idle if root else asyncio.Event()

    async def join(self) -> None:
        """Wait until the agent has processed every value."""
        await self._idle.wait()

    async def put(self, value: T) -> None:  # type: ignore[override]
        await self.join()
        self._idle.clear()
        await super().put(value)  # type: ignore[arg-type]

    async def __anext__(self) -> Any:
        self._idle.set()
        return await super().__anext__()


class _AgentsOnly(BootStrategy):
    enable_kafka = enable_web = enable_sensors = False


class FailFastApp(faust.App):
    """Runs until a task returns, or until any agent, task or timer raises an exception."""

    logger = logging.getLogger("faust.app")
    BootStrategy = _AgentsOnly

    def __init__(self, name: str) -> None:
        super().__init__(name, autodiscover=False, web_enabled=False)
        self._outcome: asyncio.Future[None] = asyncio.Future()
        self.flow_control.resume()  # Faust's consumer would do this on its first assignment

    async def run(self) -> None:
        """Run once. On return, error or cancellation, nothing of the application is running."""
        try:
            await await_uninterrupted(asyncio.create_task(self.start()))
            await self._outcome
        finally:
            self._outcome.cancel()
            await await_uninterrupted(asyncio.create_task(self.stop()))

    async def on_first_start(self) -> None:
        """Create no data directory: the state is in Redis."""

    def agent(self, channel: Any = None, **options: Any) -> Callable[[Any], Any]:
        declare_agent = super().agent(channel, **options)
        return lambda function: declare_agent(self._report_outcome(function))

    def task(self, fun: Any = None, **options: Any) -> Any:  # type: ignore[override]
        """Faust declares each timer through this method too."""
        return super().task(self._report_outcome(fun), **options)

    def _report_outcome(
        self, function: Callable[..., Awaitable[object]]
    ) -> Callable[..., Awaitable[None]]:
        """Wrap `function` so that its end goes to `run`. Faust would log it, and restart it."""

        @wraps(function)
        async def run_function(*args: Any) -> None:
            try:
                await function(*args)
            except asyncio.CancelledError:
                self._set_outcome(RuntimeError(f"{function.__name__} was cancelled unexpectedly"))
            except Exception as error:
                self._set_outcome(error)
            else:
                self._set_outcome(None)

        return run_function

    def _set_outcome(self, error: Exception | None) -> None:
        if self._outcome.done():  # the application is stopping
            return
        if error:
            self._outcome.set_exception(error)
        else:
            self._outcome.set_result(None)
