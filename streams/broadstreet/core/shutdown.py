"""Runs a long-lived coroutine until SIGINT or SIGTERM."""

import asyncio
import os
import signal
import sys
from collections.abc import Coroutine
from typing import Any

_SHUTDOWN_TIMEOUT_S = 5


def run_until_signalled(coroutine: Coroutine[Any, Any, object]) -> None:
    """Run `coroutine` until it returns, or until SIGINT or SIGTERM cancels it.

    If cancellation blocks on an unavailable server, the process exits after five seconds. That is
    safe, because every job recovers from being killed.
    """

    async def main() -> None:
        task, loop = asyncio.create_task(coroutine), asyncio.get_running_loop()

        def stop() -> None:
            task.cancel()
            loop.call_later(_SHUTDOWN_TIMEOUT_S, _force_exit)

        for signal_number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(signal_number, stop)
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    asyncio.run(main())


def _force_exit() -> None:
    sys.stdout.flush()
    os._exit(0)
