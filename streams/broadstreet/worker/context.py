"""What a session, and everything that it starts, works with."""

from typing import NamedTuple

from broadstreet.store.connection import Store
from broadstreet.store.lease import Lease
from broadstreet.worker.health import Health
from broadstreet.worker.kafka_clients import KafkaClients
from broadstreet.worker.resources import WorkerResources


class SessionContext(NamedTuple):
    store: Store  # this and `lease` end with the session, and the others outlive it
    lease: Lease
    kafka: KafkaClients
    resources: WorkerResources
    health: Health
