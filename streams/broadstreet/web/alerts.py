"""The newest alerts, read from their topic only while the API is asked for them."""

from contextlib import suppress
from typing import Any

import msgspec

from broadstreet.kafka.recent_records import RecentRecordReader
from broadstreet.settings import Settings

MAX_ALERTS = 50


class _RequiredFields(msgspec.Struct):
    id: str
    user: str
    as_of: str
    kind: str
    probability: float | None = None


class AlertTail:
    def __init__(self, settings: Settings) -> None:
        self._reader = RecentRecordReader(settings, "alerts", MAX_ALERTS)
        self._alerts: dict[tuple[str, str], dict[str, Any]] = {}

    async def read_newest(self) -> list[dict[str, Any]]:
        """Return the newest MAX_ALERTS, newest first. Raises `UserError` if Kafka is down."""
        if not self._reader.is_connected:
            self._alerts = {}
        for value in await self._reader.read_values():
            with suppress(msgspec.DecodeError):  # not written by a worker
                alert = msgspec.json.decode(value, type=_RequiredFields)
                self._alerts[alert.id, alert.kind] = msgspec.json.decode(value)
        self._alerts = dict(sorted(self._alerts.items(), key=_get_sort_key)[-MAX_ALERTS:])
        return list(reversed(self._alerts.values()))

    async def aclose(self) -> None:
        await self._reader.aclose()


def _get_sort_key(entry: tuple[object, dict[str, Any]]) -> tuple[str, float]:
    """Order by time, and among alerts of one time by probability."""
    _, alert = entry
    return alert["as_of"], alert.get("probability") or 0
