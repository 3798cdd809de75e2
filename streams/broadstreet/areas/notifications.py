"""Notifications of new clusters and area alarms, through Apprise. None names a person."""

import hashlib
import logging
from typing import Any, NamedTuple

import msgspec
lazy import apprise

from broadstreet.areas.events import ClusterEvent, OutbreakEvent
from broadstreet.core.errors import UserError
from broadstreet.settings import Settings
from broadstreet_models.clusters.records import ANY_SYNDROME


class Notification(NamedTuple):
    title: str
    body: str


class NotificationService:
    """One of the URLs in `BROADSTREET_NOTIFY`."""

    def __init__(self, plugin: Any) -> None:
        self._client = apprise.Apprise(plugin)
        self.key = hashlib.sha256(plugin.url(privacy=False).encode()).hexdigest()[:16]
        self.label = f"the {plugin.service_name} URL in BROADSTREET_NOTIFY"

    def send_message(self, message: bytes) -> None:
        """Send the JSON of a `Notification`. Raises `ConnectionError` unless it is accepted."""
        title, body = msgspec.json.decode(message, type=Notification)
        if not self._client.notify(body, title, "warning", body_format="text"):
            raise ConnectionError("it is unreachable, or refused the message")


def load_services(settings: Settings) -> list[NotificationService]:
    """Parse `settings.notify`. Raises `UserError`, which quotes no secret, for an invalid URL."""
    if settings.notify is None:
        return []
    logging.getLogger("apprise").disabled = True  # its messages quote URLs
    plugins = apprise.Apprise()
    if not plugins.add(settings.notify):
        raise UserError(
            "BROADSTREET_NOTIFY must be Apprise URLs separated by spaces, such as "
            f"json://127.0.0.1:8080/hook; {len(plugins)} of its URLs are valid"
        )
    return list(map(NotificationService, plugins))


def describe_cluster(event: ClusterEvent) -> Notification:
    syndrome = "" if event["syndrome"] == ANY_SYNDROME else f"{event['syndrome']} "
    return Notification(
        f"New cluster of {syndrome}sickness: {event['name']}",
        f"{event['observed']} people reported {syndrome}sickness from {event['start_day']} to "
        f"{event['day']} around {event['name']}, within {event['radius_m']} m of {event['lat']}, "
        f"{event['lon']}. Expected: {event['expected']:g}. Relative risk: "
        f"{event['relative_risk']:g}. p-value: {event['p_value']:g}. "
        f"Cluster id: {event['cluster_id']}.",
    )


def describe_alarm(event: OutbreakEvent, name: str) -> Notification:
    """Describe the alarm `event` in the area whose place name is `name`."""
    return Notification(
        f"Area alarm: {name}",
        f"{event['sick']} of {event['posts']} posts in area {event['area']} reported sickness on "
        f"{event['day']}. Expected: {event['expected']}. Methods: {', '.join(event['methods'])}.",
    )
