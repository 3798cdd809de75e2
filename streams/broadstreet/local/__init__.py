"""Real Apache Kafka and real Redis on loopback, with no Docker and no root."""

from broadstreet.local.kafka import KafkaServer
from broadstreet.local.ports import find_free_port
from broadstreet.local.redis import RedisServer
from broadstreet.local.temporary_servers import throwaway_servers

__all__ = ["KafkaServer", "RedisServer", "find_free_port", "throwaway_servers"]
