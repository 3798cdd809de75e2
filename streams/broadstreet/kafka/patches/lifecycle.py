"""Access to a client's connections, and a `stop` that always completes."""

import asyncio
from typing import Any

from aiokafka import AIOKafkaProducer

ABORT_TIMEOUT_S = 2


def get_network_client(client: Any) -> Any:
    """Return the `AIOKafkaClient` of a producer, consumer or admin `client`."""
    return client.client if isinstance(client, AIOKafkaProducer) else client._client


async def stop_client(client: Any, timeout_s: float | None) -> None:
    """Stop `client`, and abort whatever it has not stopped within `timeout_s`.

    aiokafka's `stop` can swallow the caller's cancellation, raise one of its own halfway, or wait
    for ever for a broker. It therefore runs in a separate task.
    """
    stopping = asyncio.create_task(client.stop() if hasattr(client, "stop") else client.close())
    try:
        await asyncio.wait([stopping], timeout=timeout_s)
    finally:
        stopping.cancel()
        await asyncio.wait([asyncio.create_task(_abort_client(client))], timeout=ABORT_TIMEOUT_S)
    if stopping.done() and not stopping.cancelled():
        stopping.result()


async def _abort_client(client: Any) -> None:
    """Cancel the tasks of `client`. A surviving heartbeat would retain its partitions."""
    components = (getattr(client, name, None) for name in ("_coordinator", "_fetcher", "_sender"))
    for component in filter(None, components):
        for value in (*vars(component).values(), *getattr(component, "_pending_tasks", ())):
            if isinstance(value, asyncio.Task):
                value.cancel()
    await get_network_client(client).close()
