"""The event schemas of area alarms and clusters."""

from typing import TypedDict

from broadstreet.schema.events import SCHEMA_VERSION
from broadstreet_models.areas.alarms import Alarm
from broadstreet_models.areas.calendar import to_date
from broadstreet_models.areas.counts import MIN_PEOPLE
from broadstreet_models.areas.zones import Layout, find_nearest_name
from broadstreet_models.clusters.records import TrackedCluster


class AreaLocation(TypedDict):
    area: str
    lat: float
    lon: float


class OutbreakEvent(AreaLocation):
    schema: int
    id: str
    day: str
    methods: list[str]
    posts: int
    sick: int
    expected: int


class ClusterEvent(TypedDict):
    schema: int
    id: str
    cluster_id: str
    day: str
    start_day: str
    name: str
    lat: float
    lon: float
    radius_m: int
    areas: list[str]
    syndrome: str
    observed: int
    expected: float
    relative_risk: float
    p_value: float


def describe_area(layout: Layout, area: int) -> AreaLocation:
    lat, lon = layout.get_center(area)
    return {"area": layout.get_name(area), "lat": round(lat, 5), "lon": round(lon, 5)}


def build_outbreak_event(layout: Layout, day: int, alarm: Alarm) -> OutbreakEvent:
    """Build the event of `alarm`. Its id is `day` and the area, which have at most one alarm."""
    date = to_date(day).isoformat()
    return {
        "schema": SCHEMA_VERSION,
        "id": f"{date}/{alarm.area}",
        "day": date,
        **describe_area(layout, alarm.area),
        "methods": alarm.methods,
        "posts": alarm.posts,
        "sick": alarm.sick,
        "expected": alarm.expected,
    }


def build_cluster_event(layout: Layout, day: int, tracked: TrackedCluster) -> ClusterEvent:
    """Build the event of the cluster `tracked` on `day`."""
    cluster, date = tracked.cluster, to_date(day).isoformat()
    center = describe_area(layout, cluster.center)
    # Suppression may have lowered the sum, but every cluster has MIN_PEOPLE cases.
    observed = max(MIN_PEOPLE, cluster.shown_count + cluster.suppressed_count)
    return {
        "schema": SCHEMA_VERSION,
        "id": f"{date}/{tracked.cluster_id}",
        "cluster_id": tracked.cluster_id,
        "day": date,
        "start_day": to_date(day - cluster.day_count + 1).isoformat(),
        "name": find_nearest_name(layout, cluster.core),
        "lat": center["lat"],
        "lon": center["lon"],
        "radius_m": cluster.radius_m,
        "areas": list(map(layout.get_name, cluster.areas)),
        "syndrome": cluster.syndrome,
        "observed": observed,
        "expected": cluster.expected,
        "relative_risk": round(observed / cluster.expected, 1),
        "p_value": cluster.p_value,
    }
