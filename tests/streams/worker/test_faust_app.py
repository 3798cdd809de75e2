"""The properties of Faust that the topology relies on."""

import asyncio
import time
from itertools import count

import pytest

from broadstreet.core.concurrency import run_in_thread
from broadstreet.worker.faust_app import FailFastApp, UnbufferedChannel


async def run_app(process_value, sent):
    """Send 0, 1, 2... to an agent that calls `process_value`, and append them to `sent`."""
    app = FailFastApp("test")
    channel = UnbufferedChannel[int](app)

    @app.task
    async def send_values():
        for value in count():
            await channel.put(value)
            sent.append(value)

    @app.agent(channel)
    async def receive_values(stream):
        async for value in stream:
            await process_value(value)

    await app.run()


def test_an_agent_that_fails_gets_no_later_value_and_logs_nothing(caplog):
    received, sent = [], []

    async def fail_at_two(value):
        received.append(value)
        await asyncio.sleep(0.01)
        if value == 2:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        asyncio.run(run_app(fail_at_two, sent))
    assert received == sent == [0, 1, 2]
    assert caplog.records == []


def test_cancellation_waits_for_a_thread_and_leaves_no_task():
    async def cancel_app():
        started, finished = asyncio.Event(), []

        async def block(value):
            started.set()
            await run_in_thread(lambda: (time.sleep(0.2), finished.append(value)))

        task = asyncio.create_task(run_app(block, []))
        await started.wait()
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled(), list(finished), len(asyncio.all_tasks())

    assert asyncio.run(cancel_app()) == (True, [0], 1)


@pytest.mark.parametrize(
    ("error", "expected"),
    [(ZeroDivisionError, ZeroDivisionError), (asyncio.CancelledError, RuntimeError)],
)
@pytest.mark.parametrize("origin", ["agent", "timer"])
def test_any_error_ends_the_application(origin, error, expected):
    async def fail(*_):
        raise error

    async def run_timer():
        app = FailFastApp("test")
        app.timer(0.01)(lambda: fail())
        await app.run()

    with pytest.raises(expected):
        asyncio.run(asyncio.wait_for(run_app(fail, []) if origin == "agent" else run_timer(), 20))
