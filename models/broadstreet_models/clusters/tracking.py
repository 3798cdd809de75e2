"""The identity of clusters from day to day, and the choice of which to publish."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from broadstreet_models.areas.calendar import to_date
from broadstreet_models.areas.counts import MIN_PEOPLE
from broadstreet_models.clusters.records import Cluster, TrackedCluster


class DayUpdate(NamedTuple):
    stored: list[TrackedCluster]
    due: list[TrackedCluster]  # to be published now
    new: list[TrackedCluster]  # those that continue no earlier cluster


def track_clusters(
    day: int,
    day_ended: bool,
    clusters: Sequence[Cluster],
    previous: Sequence[TrackedCluster],
    earlier_days: Sequence[Sequence[TrackedCluster]],
    remainders: Sequence[int],
) -> DayUpdate:
    """Give each of the `clusters` of `day` the id of the most recent one that shares an area.

    `previous` was stored by the last scan of `day`. `earlier_days` and `remainders`, the published
    sick totals less the published areas, are oldest first. A cluster is published once a day: at
    once if it is new, and otherwise when `day_ended`.
    """
    earlier = list(chain.from_iterable(reversed(earlier_days)))
    published_ids = {each.cluster_id for each in previous if each.is_published}
    stored: dict[str, TrackedCluster] = {}
    due, new = [], []
    for cluster in clusters:
        matches = (each.cluster_id for each in _find_overlaps(cluster, [*previous, *earlier]))
        inherited_id = next((each for each in matches if each not in stored), None)
        cluster_id = inherited_id or _create_id(day, [*stored, *(p.cluster_id for p in previous)])
        known_counts = [sum(remainders[-cluster.day_count :])] + [
            each.cluster.suppressed_count
            for each in _find_overlaps(cluster, earlier)
            if each.is_significant
        ]
        count = suppress_difference(cluster.suppressed_count, known_counts)
        is_due = cluster_id not in published_ids and (day_ended or inherited_id is None)
        stored[cluster_id] = tracked = TrackedCluster(
            cluster_id,
            replace(cluster, suppressed_count=count),
            is_published=is_due or cluster_id in published_ids,
        )
        if is_due:
            due.append(tracked)
        if inherited_id is None:
            new.append(tracked)
    refuted = [
        replace(each, is_significant=False) for each in previous if each.cluster_id not in stored
    ]
    return DayUpdate([*stored.values(), *refuted], due, new)


def suppress_difference(count: int, known_counts: Iterable[int]) -> int:
    """Lower `count` until it differs from 0 and from each of `known_counts` by no small group.

    >>> suppress_difference(3, []), suppress_difference(16, [12]), suppress_difference(17, [12])
    (0, 12, 17)
    """
    known = [0, *known_counts]
    while count > 0 and any(0 < abs(count - other) < MIN_PEOPLE for other in known):
        count -= 1
    return count


def hold_small_change(served: Cluster | None, current: Cluster) -> Cluster:
    """Return `served`, an earlier scan of the same day, unless `current` is five cases from it."""
    if served is None:
        return current
    shown = current.shown_count - served.shown_count
    suppressed = current.suppressed_count - served.suppressed_count
    is_small = abs(shown + suppressed) < MIN_PEOPLE or 0 < abs(suppressed) < MIN_PEOPLE
    return served if is_small else current


def _find_overlaps(cluster: Cluster, others: Iterable[TrackedCluster]) -> list[TrackedCluster]:
    areas = set(cluster.areas)
    return [other for other in others if not areas.isdisjoint(other.cluster.areas)]


def _create_id(day: int, used_ids: Iterable[str]) -> str:
    prefix = f"{to_date(day)}."
    return f"{prefix}{1 + sum(each.startswith(prefix) for each in set(used_ids))}"
