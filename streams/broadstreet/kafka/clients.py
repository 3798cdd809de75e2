"""Opening aiokafka's clients. Its errors, in the `async with` block too, become `UserError`."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError as KafkaError

from broadstreet.kafka.connection import build_security_options, find_broker, parse_brokers
from broadstreet.kafka.errors import KafkaUnavailableError as KafkaUnavailableError
from broadstreet.kafka.errors import translate_error as translate_error
from broadstreet.kafka.patches.consumers import RawBatchConsumer, RecordConsumer
from broadstreet.kafka.patches.lifecycle import ABORT_TIMEOUT_S, stop_client
from broadstreet.settings import Settings

_MIN_REQUEST_TIMEOUT_S = 10
_MIN_WORKER_TIMEOUT_S = 3

# Below this level aiokafka logs whole requests, which hold passwords and posts. The handler
# keeps the rest off the terminal of a command that has not set up logging.
logging.getLogger("aiokafka").setLevel(logging.WARNING)
logging.getLogger("aiokafka").addHandler(logging.NullHandler())


def open_admin(settings: Settings, **options: Any) -> AbstractAsyncContextManager[Any]:
    """Start an `AIOKafkaAdminClient` with `options`."""
    return _open_client(settings, AIOKafkaAdminClient, options)


def open_producer(settings: Settings, **options: Any) -> AbstractAsyncContextManager[Any]:
    """Start an `AIOKafkaProducer` with `options`. It is flushed unless the block raises."""
    return _open_client(settings, AIOKafkaProducer, options)


def open_consumer(
    settings: Settings, *topics: str, raw_batches: bool = False, **options: Any
) -> AbstractAsyncContextManager[Any]:
    """Start an `AIOKafkaConsumer` with `options`, subscribed to any `topics`.

    With `raw_batches`, it returns each `RawRecordBatch` in place of that batch's records.
    """
    consumer_class = RawBatchConsumer if raw_batches else RecordConsumer
    return _open_client(settings, partial(consumer_class, *topics), options)


def get_worker_timeout_ms(settings: Settings) -> int:
    """Return the request timeout of a worker's clients.

    aiokafka leaves a frozen broker only when a request times out, so this bounds the stall.
    """
    return round(max(settings.session_seconds / 2, _MIN_WORKER_TIMEOUT_S) * 1000)


@asynccontextmanager
async def _open_client(
    settings: Settings, create_client: Callable[..., Any], options: dict[str, Any]
) -> AsyncIterator[Any]:
    options = {
        "bootstrap_servers": parse_brokers(settings),
        "request_timeout_ms": round(max(settings.session_seconds, _MIN_REQUEST_TIMEOUT_S) * 1000),
        **build_security_options(settings),
        **options,
    }
    if len(options["bootstrap_servers"]) > 1:
        # aiokafka would try them in turn, and wait a whole request timeout for a frozen one.
        try:
            options["bootstrap_servers"] = await find_broker(settings)
        except (OSError, KafkaError) as error:
            raise await translate_error(settings, error) from None
    client = create_client(**options)
    stop_timeout_s: float | None = ABORT_TIMEOUT_S
    try:
        try:
            await client.start()
            yield client
            stop_timeout_s = None  # a producer must flush
        finally:
            await stop_client(client, stop_timeout_s)
    except KafkaError as error:
        raise await translate_error(settings, error) from None
