"""Structured concurrency for coroutines and for threads, which cannot be cancelled."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any


async def await_uninterrupted[T](future: asyncio.Future[T]) -> T:
    """Await `future`. Cancellation waits for it, so that no write outlives its lease."""
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.gather(future, return_exceptions=True)
        raise


async def run_in_thread[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `function` in a thread. Cancellation waits until it has returned."""
    return await await_uninterrupted(
        asyncio.ensure_future(asyncio.to_thread(function, *args, **kwargs))
    )


async def run_until_first_completes(*coroutines: Coroutine[Any, Any, object]) -> None:
    """Run `coroutines` until one ends, cancel the others, and raise that one's exception."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await await_uninterrupted(asyncio.gather(*tasks, return_exceptions=True))
    for task in tasks:
        if task in done:
            if task.cancelled():  # by a library: propagating it would look like a clean stop
                raise RuntimeError(f"{task.get_coro()} was cancelled unexpectedly")
            task.result()
