"""Connecting to one Redis server, or to a cluster through any of its nodes."""

from typing import Any
from urllib.parse import urlsplit

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from broadstreet.core.errors import UserError
from broadstreet.settings import Settings

type RedisValue = bytes | str | int | float

_TIMEOUT_S = 10

_discovered_urls: dict[str, list[str]] = {}
"""For each value of `Settings.redis`, the cluster's nodes at this process's last connection."""


class _HiredisPacker:
    """Packs a command with hiredis directly. redis-py's packer first iterates over arguments."""

    def pack(self, name: str, *args: RedisValue) -> list[bytes]:
        arguments: Any = (*name.split(), *args)
        return [hiredis.pack_command(arguments)]


def create_client(settings: Settings, options: dict[str, Any]) -> Any:
    """Return a connected `Redis` or `RedisCluster` that never retries. `options` go to redis-py.

    Tries each of `settings.redis_urls`, and then the cluster nodes that this process has seen.
    """
    options = {
        "protocol": 2,
        "driver_info": None,  # finding its own version takes redis-py 30 ms
        "retry": Retry(NoBackoff(), 0),
        "socket_timeout": _TIMEOUT_S,
        "socket_connect_timeout": _TIMEOUT_S / 2,
        "password": settings.redis_password,
        **options,
    }
    if settings.redis_ca_file:
        if not all(url.startswith("rediss://") for url in settings.redis_urls):
            raise UserError(
                "BROADSTREET_REDIS_CA_FILE is set, so BROADSTREET_REDIS needs rediss://"
            )
        options["ssl_ca_certs"] = settings.redis_ca_file
    errors = []
    for url in dict.fromkeys([*settings.redis_urls, *_discovered_urls.get(settings.redis, ())]):
        try:
            client, is_cluster_node = _connect_node(url, options)
        except (redis.ConnectionError, redis.TimeoutError) as error:
            errors.append(error)
            continue
        if not is_cluster_node and settings.redis_urls == [url]:
            return client
        client.close()
        if is_cluster_node:
            cluster: Any = redis.RedisCluster.from_url(url, **options)
            nodes = cluster.get_nodes()
            _discovered_urls[settings.redis] = [_replace_address(url, node) for node in nodes]
            return cluster
        if url in settings.redis_urls:
            raise UserError("BROADSTREET_REDIS may list several URLs only for a Redis Cluster")
    raise errors[0]


def _connect_node(url: str, options: dict[str, Any]) -> tuple[Any, bool]:
    """Return a client for the server at `url`, and whether that server is in cluster mode."""
    try:
        client: Any = redis.Redis.from_url(url, command_packer=_HiredisPacker(), **options)
    except ValueError:
        raise UserError("BROADSTREET_REDIS must look like redis://127.0.0.1:6379") from None
    return client, b"cluster" in client.execute_command("HELLO")


def _replace_address(url: str, node: Any) -> str:
    """Return `url` with the host and port of the cluster node `node`."""
    parts = urlsplit(url)
    credentials, separator, _ = parts.netloc.rpartition("@")
    host = f"[{node.host}]" if ":" in node.host else node.host
    return parts._replace(netloc=f"{credentials}{separator}{host}:{node.port}").geturl()
