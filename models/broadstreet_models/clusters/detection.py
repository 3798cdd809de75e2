"""From a window of case counts to publishable clusters, across syndromes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from broadstreet_models.areas.counts import MIN_PEOPLE, round_counts
from broadstreet_models.areas.row_encoding import Digests
from broadstreet_models.areas.zones import Layout
from broadstreet_models.arrays import Bools, Floats, Ints, Records
from broadstreet_models.clusters.cases import MAX_CLUSTER_DAYS, SERIES_DAYS, build_window
from broadstreet_models.clusters.circles import build_circles, to_cartesian_m
from broadstreet_models.clusters.records import ANY_SYNDROME, Cluster
from broadstreet_models.clusters.scan import MAX_P_VALUE, ScanResult, find_clusters
from broadstreet_models.clusters.sketches import align_sketches, estimate_people
from broadstreet_models.syndromes import SYNDROME_NAMES, Syndrome

_RADII_M = np.array([500, 1250, 1750, 2100, 2500, 3250.0])  # for areas 1 km wide
_RUNNING_DAY_MAX_P_VALUE = 0.001  # such a day is tested many times
_SYNDROME_MAX_P_VALUE = 0.001


def detect_clusters(
    days: Sequence[Records],
    layout: Layout,
    seed: int,
    day_ended: bool,
    sketch_days: Sequence[Records] = (),
) -> list[Cluster]:
    """Scan `days` of CASE_COUNT, oldest first, for all cases and for each specific syndrome.

    Of overlapping results the most likely is kept, so that a place has one cluster. In
    aggregate-only mode, `sketch_days` holds the SKETCH records of the last MAX_CLUSTER_DAYS days.
    """
    areas, window = build_window(days)
    if window["cases"][:, -MAX_CLUSTER_DAYS:].sum() < MIN_PEOPLE:
        return []
    radii_m = compute_radii_m(layout.size_m)
    circles = build_circles(*layout.get_centers(areas), radii_m)
    syndromes = {ANY_SYNDROME: list(Syndrome)}
    for syndrome in (Syndrome.RESPIRATORY, Syndrome.GASTROINTESTINAL):
        if 0 < window["cases"][..., syndrome].sum() < window["cases"].sum():
            syndromes[SYNDROME_NAMES[syndrome]] = [syndrome]
    cases = {
        name: window["cases"][..., included].sum(axis=2, dtype=float)
        for name, included in syndromes.items()
    }
    groups = align_sketches(sketch_days, areas)
    sketches = {
        name: np.bitwise_or.reduce(groups[..., included], axis=2) if sketch_days else None
        for name, included in syndromes.items()
    }
    max_p_values = {ANY_SYNDROME: MAX_P_VALUE if day_ended else _RUNNING_DAY_MAX_P_VALUE}
    volume = window["volume"].astype(float)
    results = [
        (name, result)
        for name in cases
        for result in find_clusters(
            cases[name],
            volume,
            circles,
            seed,
            max_p_values.get(name, _SYNDROME_MAX_P_VALUE),
            sketches[name],
        )
    ]
    results.sort(key=lambda entry: -entry[1].log_likelihood_ratio)
    clusters: list[Cluster] = []
    taken: set[int] = set()
    for name, result in results:
        if taken.isdisjoint(areas[result.members].tolist()):
            center, radius_m = int(areas[result.center]), radii_m[result.radius_index]
            covered = sorted({*_find_covered_areas(layout, center, radius_m).tolist()} - taken)
            taken.update(covered)
            recent_cases = cases[name][result.members, -result.day_count :].sum(axis=1)
            clusters.append(
                Cluster(
                    center=center,
                    radius_m=round(radius_m),
                    core=_find_core(layout, areas[result.members], recent_cases),
                    areas=covered,
                    syndrome=name,
                    day_count=result.day_count,
                    p_value=result.p_value,
                    **_summarize_counts(result, cases[name], window, sketches[name]),
                )
            )
    return clusters


def compile_kernels() -> None:
    """Compile or load the scan's kernels, by scanning a small window that has a cluster."""
    cases = np.ones((2, 14))
    cases[0, -1] = 30
    circles = build_circles(np.arange(2.0), np.zeros(2), _RADII_M)
    find_clusters(cases, np.full_like(cases, 100), circles, 0, max_p_value=0)


def compute_radii_m(area_size_m: float) -> Floats:
    """Return the circles' radii, scaled up for areas over 1 km wide and down under 250 m."""
    return np.asarray(_RADII_M * np.clip(1000, area_size_m, 4 * area_size_m) / 1000)


def _find_covered_areas(layout: Layout, center: int, radius_m: float) -> Ints:
    """Return every area whose center is in the circle, so as not to reveal which have posts."""
    candidates = np.append(center, layout.find_nearby_areas(center, radius_m))
    points = to_cartesian_m(*layout.get_centers(candidates))
    return np.compress(np.linalg.norm(points - points[0], axis=1) <= radius_m, candidates)


def _find_core(layout: Layout, areas: Ints, cases: Floats) -> int:
    """Return that of `areas` which is nearest to the mean position of their `cases`."""
    points = to_cartesian_m(*layout.get_centers(areas))
    return int(areas[np.linalg.norm(points - np.average(points, 0, cases), axis=1).argmin()])


def _summarize_counts(
    result: ScanResult, cases: Floats, window: Records, sketches: Digests | None
) -> dict[str, Any]:
    """Return the fields of `Cluster` that count `cases`."""
    cells = result.members, slice(-result.day_count, None)
    observed = cases[result.members, -SERIES_DAYS:].sum(axis=0).astype(np.int64)
    daily_people = observed.copy()
    if sketches is not None:
        # Before the sketches, only one area's cases are known to be distinct people.
        daily_people[:] = cases[result.members, -SERIES_DAYS:].max(axis=0)
        bit_counts = np.bitwise_count(np.bitwise_or.reduce(sketches[result.members]))
        recent_people = daily_people[-len(bit_counts) :]
        np.maximum(recent_people, bit_counts, out=recent_people)

    def count_people(is_counted: Bools) -> int:
        count = cases[cells][is_counted].sum()
        if sketches is not None:
            people = estimate_people(np.bitwise_or.reduce(sketches[cells][is_counted]))
            return int(np.minimum(count, people))
        return int(count)

    shown_count = count_people(window["sick_shown"][cells])
    cluster_expected = result.daily_expected[-result.day_count :].sum() / result.cases_per_person
    expected = result.daily_expected[-SERIES_DAYS:].tolist()
    has_data = window["volume"][:, -SERIES_DAYS:].any(axis=0).tolist()
    return {
        "shown_count": shown_count,
        "suppressed_count": count_people(np.ones_like(cases[cells], np.bool_)) - shown_count,
        "expected": max(0.1, round(float(cluster_expected), 1)),
        "daily_observed": [
            count or None for count in round_counts(observed, daily_people).tolist()
        ],
        "daily_expected": [
            round(count, 1) if known else None
            for count, known in zip(expected, has_data, strict=True)
        ],
    }
