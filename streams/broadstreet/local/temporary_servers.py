"""Temporary servers for one run."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import msgspec

from broadstreet.core.processes import create_temporary_directory
from broadstreet.local.kafka import KafkaServer
from broadstreet.local.redis import RedisServer
from broadstreet.settings import Settings


@contextmanager
def throwaway_servers(
    settings: Settings, meanwhile: Callable[[], object] = lambda: None
) -> Iterator[Settings]:
    """Start an empty Kafka and Redis on free ports, and yield `settings` pointed at them.

    `meanwhile` is called while they start: a good time to import and to read files. The servers
    and their data are deleted when the block or this process ends, even by SIGKILL.
    """
    with create_temporary_directory() as directory, ExitStack() as stack:
        kafka, redis = KafkaServer(directory / "kafka"), RedisServer(directory / "redis")
        for server in (kafka, redis):
            stack.callback(server.kill)
            server.launch()
        meanwhile()
        for server in (kafka, redis):
            server.wait_until_ready()
        yield _remove_credentials(settings).replace(kafka=kafka.address, redis=redis.url)


def _remove_credentials(settings: Settings) -> Settings:
    defaults = {
        field.name: field.default
        for field in msgspec.structs.fields(settings)
        if field.name.startswith(("kafka_", "redis_"))
    }
    return settings.replace(**defaults)
