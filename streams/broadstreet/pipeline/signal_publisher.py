"""The output of area alarms and clusters, to their topics and to `BROADSTREET_NOTIFY`."""

from collections.abc import Mapping

import msgspec

from broadstreet.areas.events import ClusterEvent, OutbreakEvent
from broadstreet.areas.notifications import (
    Notification,
    describe_alarm,
    describe_cluster,
    load_services,
)
from broadstreet.kafka.producer import BatchProducer
from broadstreet.pipeline.delivery import Delivery
from broadstreet.store.connection import Store
from broadstreet.store.delivery_queue import DeliveryQueue
from broadstreet_models.areas.zones import Layout


class SignalPublisher:
    """Cluster events are queued like notifications, since Kafka may deny access to their topic."""

    def __init__(self, store: Store, producer: BatchProducer, layout: Layout) -> None:
        self._producer, self._layout = producer, layout
        topic = store.settings.topic("clusters")
        self._topic = Delivery(topic, DeliveryQueue(store, "topic"), self._send_cluster_event)
        self._services = [
            Delivery(service.label, DeliveryQueue(store, service.key), service.send_message)
            for service in load_services(store.settings)
        ]
        self.deliveries = [self._topic, *self._services]

    def publish_alarms(self, records: list[tuple[bytes, bytes]]) -> None:
        """Send the keys and values in `records` to the outbreaks topic, and queue notifications."""
        keys, values = [key for key, _ in records], [value for _, value in records]
        self._producer.send_records("outbreaks", values, keys)()
        if self._services:
            events = [msgspec.json.decode(value, type=OutbreakEvent) for value in values]
            self._queue_notifications(
                {event["id"]: self._describe_alarm(event) for event in events}
            )

    def publish_clusters(self, due: list[ClusterEvent], new: list[ClusterEvent]) -> None:
        """Queue the `due` events for the topic, and a notification for each of `new`."""
        self._topic.queue.add_messages({event["id"]: msgspec.json.encode(event) for event in due})
        self._queue_notifications({event["id"]: describe_cluster(event) for event in new})

    def _describe_alarm(self, event: OutbreakEvent) -> Notification:
        area = self._layout.find_area(event["area"])
        return describe_alarm(event, self._layout.get_place_name(area))

    def _queue_notifications(self, notifications: Mapping[str, Notification]) -> None:
        messages = {key: msgspec.json.encode(value) for key, value in notifications.items()}
        for service in self._services:
            service.queue.add_messages(messages)

    def _send_cluster_event(self, value: bytes) -> None:
        key = msgspec.json.decode(value)["cluster_id"].encode()
        self._producer.send_records("clusters", [value], [key])()
