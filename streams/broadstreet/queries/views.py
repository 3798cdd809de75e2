"""The API's response bodies, read from Redis. Every method blocks."""

import io
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from operator import itemgetter
from typing import Any

from broadstreet.areas import read_daily_totals
from broadstreet.areas.counters import suppress_counters
from broadstreet.areas.events import ClusterEvent
from broadstreet.areas.export import Exporter
from broadstreet.areas.served_history import ServedHistory
from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.queries import explanation, risk_queries
from broadstreet.settings import Settings
from broadstreet.store.connection import Store
from broadstreet.store.follow_graph import FollowGraph
from broadstreet.store.journal import Journal
from broadstreet.store.served_counts import ServedAreaStore
from broadstreet_models.digests import compute_digest
from broadstreet_models.gazetteer import load_gazetteer
lazy from broadstreet_models.gazetteer.water import load_shorelines


class Views:
    """Connects on first use, so that the probes are served while Redis is unavailable."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._served_counts: dict[str, int] = {}

    @cached_property
    def store(self) -> Store:
        return Store(self._settings)

    @cached_property
    def _history(self) -> ServedHistory:
        return ServedHistory(self._settings, self.store)

    @cached_property
    def _exporter(self) -> Exporter:
        return Exporter(self._history.layout)

    def close(self) -> None:
        if "store" in vars(self):
            self.store.close()

    def suppress_counts(self, counts: dict[str, int]) -> dict[str, int]:
        """Apply `suppress_counters` to the status's `counts`."""
        sums = ServedAreaStore(self.store).compute_sums()
        self._served_counts = suppress_counters(counts, sums, self._served_counts)
        return self._served_counts

    def read_days(self, syndrome: str | None) -> list[dict[str, Any]]:
        hourly = set(self._history.read_days("hourly"))
        return [
            day._asdict() | {"hourly": day.day in hourly}
            for day in read_daily_totals(self.store, syndrome, ServedAreaStore)
        ]

    def read_areas(self, day: date | None, syndrome: str | None) -> list[dict[str, Any]]:
        """Return the counts of `day`. Polygons may be large, so only squares have outlines."""
        is_grid = not self._history.layout.get_fixed_areas()
        return [
            {"id": count.area, **self._exporter.to_record(count)}
            | ({"outline": self._exporter.get_outline(count.area)} if is_grid else {})
            for count in self._history.read_counts(*self._resolve_day_range(day), syndrome)
        ]

    def export_csv(self, day: date | None, syndrome: str | None) -> str:
        self._exporter.write_csv(
            self._history.read_counts(*self._resolve_day_range(day), syndrome), out := io.StringIO()
        )
        return out.getvalue()

    def export_geojson(self, day: date | None, syndrome: str | None) -> str:
        self._exporter.write_geojson(
            self._history.read_counts(*self._resolve_day_range(day), syndrome), out := io.StringIO()
        )
        return out.getvalue()

    def read_hours(self, day: date | None) -> list[dict[str, Any]]:
        return [
            {"id": area, "hour": hour, "posts": posts, "sick": sick}
            for hour, area, posts, sick in self._history.read_hours(self._resolve_day_range(day)[0])
        ]

    def list_outlines(self) -> list[dict[str, Any]]:
        layout = self._history.layout
        return [
            {"id": area, "area": layout.get_name(area), "outline": layout.get_outline(area)}
            for area in layout.get_fixed_areas()
        ]

    def read_alarms(self, max_count: int) -> list[Any]:
        alarms = self._history.read_alarms(max_count=max_count)
        return list(map(self._exporter.add_place_name, reversed(alarms)))

    def read_clusters(self, syndrome: str | None, max_count: int) -> list[ClusterEvent]:
        """Return the newest `max_count` events, newest day first."""
        events = self._history.read_clusters(syndrome=syndrome, max_count=max_count)
        return sorted(events, key=itemgetter("day"), reverse=True)

    def read_series(
        self, cluster_id: str | None, area: str, day: date | None
    ) -> list[dict[str, Any]] | None:
        """Return the series of `cluster_id`, or else of `area`. Return None if it is unknown."""
        day, _ = self._resolve_day_range(day)
        if cluster_id:
            series = self._history.read_cluster_series(cluster_id, day)
        else:
            series = self._history.read_area_series(area, day)
        return None if series is None else [point._asdict() for point in series]

    def find_places(self, box: Sequence[float], max_count: int) -> list[dict[str, Any]]:
        """Return the most populous places in `box`, which is west, south, east and north."""
        west, south, east, north = box
        places = load_gazetteer().find_in_box(west, south, east, north, max_count)
        return [place._asdict() for place in places]

    def find_water(self, box: Sequence[float]) -> list[list[list[float]]]:
        """Return the rings that outline the water in `box`, which is as for `find_places`."""
        return load_shorelines().find_rings(*box)

    def remove_forgotten(self, alerts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Drop the `alerts` of forgotten users, which stay in Kafka until they expire."""
        forgotten = set(Journal(self.store).read_forgotten_digests())
        return [alert for alert in alerts if compute_digest(alert["user"]) not in forgotten]

    def read_risk(self, user: str, is_stored_id: bool) -> dict[str, Any]:
        user = self._resolve_user(user, is_stored_id)
        return {
            "known": risk_queries.is_user_known(self.store, user),
            "risk": risk_queries.read_latest_event(self.store, user),
            "forecast": risk_queries.read_current_forecast(self.store, user),
            "friends": FollowGraph(self.store).count_labels(user),
        }

    def explain_risk(self, user: str, is_stored_id: bool) -> dict[str, Any]:
        """Explain the risk of `user`, with no cell, since the page shows nobody's position."""
        user = self._resolve_user(user, is_stored_id)
        return explanation.explain_risk(self.store, user, include_cells=False)

    def _resolve_user(self, user: str, is_stored_id: bool) -> str:
        """Return the stored id of `user`. With `is_stored_id` it is one already, as in an alert."""
        return user if is_stored_id else Pseudonymizer(self._settings).get_stored_id(user)

    def _resolve_day_range(self, day: date | None) -> tuple[date, date]:
        day = day or max(self._history.read_days(), default=date.min)
        return day, day
