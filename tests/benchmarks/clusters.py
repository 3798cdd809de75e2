"""Power, delay, false signals and CPU time of the scan: `python -m tests.benchmarks.clusters`."""

import time
from collections import defaultdict

import numpy as np
from scipy.special import rel_entr

from broadstreet.cli.common.output import print_table
from broadstreet_models.areas.alarms import find_alarms
from broadstreet_models.areas.counts import COUNT, MIN_PEOPLE
from broadstreet_models.areas.ears import HISTORY_DAYS
from broadstreet_models.areas.zones import Squares
from broadstreet_models.clusters import statistic
from broadstreet_models.clusters.cases import CASE_COUNT, WINDOW_DAYS
from broadstreet_models.clusters.circles import build_circles
from broadstreet_models.clusters.detection import compile_kernels, detect_clusters
from broadstreet_models.clusters.mixture import RELATIVE_RISKS, Mixture
from broadstreet_models.clusters.replicates import simulate_statistics
from tests.support.sparse_city import OUTBREAK_DAYS, SparseCity, scan_last_day

SEEDS = range(3000, 3020)  # the scan was tuned on seeds under 3000
OVERDISPERSED_SEEDS = range(3020, 3024)
QUIET_DAYS = 100
OUTBREAK_INTERVAL_DAYS = 8


def find_ears_alarms(city, cases, volume):
    counts = np.zeros((HISTORY_DAYS + 1, len(cases)), COUNT)
    counts["area"], counts["posts"] = range(len(cases)), volume[:, -len(counts) :].T
    counts["sick"] = counts["sick_squared"] = cases[:, -len(counts) :].T
    counts["sick_shown"] = counts["sick"] >= MIN_PEOPLE
    return [[alarm.area] for alarm in find_alarms(counts[-1], counts[:-1], True)]


def find_min_counts(expected, total, min_ratio):
    """Return the fewest cases at which each cylinder's log likelihood ratio is `min_ratio`."""
    means = expected.ravel()
    counts = np.floor(means + np.sqrt(2 * min_ratio * means * (1 - means / total)))
    pending = np.arange(len(means))
    while len(pending):
        count, mean = counts[pending], means[pending]
        pending = pending[rel_entr(count, mean) + rel_entr(total - count, total - mean) < min_ratio]
        counts[pending] += 1
    return counts.reshape(expected.shape)


def find_permutation_cluster(city, cases, volume):
    """The plain scan: 28 days, no volume, circles to 3 km, and p of at most 0.01."""
    squares = np.flatnonzero(cases[:, -28:].any(axis=1))
    cases = cases[squares, -28:]
    radii_m = np.array([0, 1100, 1500, 2100, 2300, 2900, 3000.0])
    circles, weights = build_circles(city.lat[squares], city.lon[squares], radii_m), cases * 0 + 1
    expected = statistic.compute_expected(cases, weights * statistic.fit_day_rates(cases, weights))
    cylinders = statistic.score_cylinders(cases, expected, circles, 7)
    ratios, rank, rng = cylinders.log_likelihood_ratio, 1, np.random.default_rng(0)
    # A replicate ranks higher if any cylinder has enough cases to reach the observed maximum.
    min_counts = find_min_counts(cylinders.expected, cases.sum(), ratios.max() - 1e-9)
    mixture = Mixture(np.zeros((*ratios.shape, len(RELATIVE_RISKS))), min_counts)
    for block in simulate_statistics(cases, expected, circles, mixture, 999, rng):
        if (rank := rank + (block > -np.inf).sum()) > 10:
            return []
    return [squares[circles.get_members(*np.unravel_index(ratios.argmax(), ratios.shape)[:2])]]


METHODS = {
    "This scan": scan_last_day,
    "Plain permutation scan": find_permutation_cluster,
    "EARS, 1 km squares": find_ears_alarms,
}


def measure_delay(method, city, cases, volume, squares):
    """Return the outbreak's first day, from 1, with a signal in its `squares`, or NaN."""
    for day in range(1, OUTBREAK_DAYS + 1):
        end = cases.shape[1] - OUTBREAK_DAYS + day
        if any(
            np.isin(found, squares).any() for found in method(city, cases[:, :end], volume[:, :end])
        ):
            return day
    return np.nan


def measure_detection(seeds, is_overdispersed):
    delays, false_counts, background = defaultdict(list), defaultdict(int), []
    for seed in seeds:
        city = SparseCity(seed)
        cases, volume = city.simulate_days(WINDOW_DAYS + QUIET_DAYS, is_overdispersed)
        for end in range(WINDOW_DAYS, WINDOW_DAYS + QUIET_DAYS):
            for name, method in METHODS.items():
                false_counts[name] += len(method(city, cases[:, :end], volume[:, :end]))
        for end in range(WINDOW_DAYS, WINDOW_DAYS + QUIET_DAYS, OUTBREAK_INTERVAL_DAYS):
            planted, squares = city.plant_outbreak(cases[:, :end], volume[:, :end])
            background.append(cases[squares].sum() / cases.shape[1])
            for name, method in METHODS.items():
                delays[name].append(measure_delay(method, city, planted, volume[:, :end], squares))
    is_populated = np.array(background) >= 1
    print(f"{len(background)} outbreaks, {is_populated.sum()} where there is a case a day or more")
    for name, days in delays.items():
        is_found = np.isfinite(days)
        yield (
            name,
            f"{is_found[is_populated].mean():.1%}",
            f"{is_found.mean():.1%}",
            f"{np.nanmean(days):.1f}",
            f"{100 * false_counts[name] / (len(seeds) * QUIET_DAYS):.2f}",
        )


def measure_cpu_time(cases_per_area):
    """Scan 2,000 adjacent squares with an outbreak, so that all 999 replicates are drawn."""
    rng, layout = np.random.default_rng(0), Squares(1000)
    north, east = np.divmod(np.arange(2000), 45)
    areas = layout.locate_boxes(north / 111.32, east / 111.32 + 0.004, *np.zeros((2, 1)))
    days = np.zeros((WINDOW_DAYS, len(np.unique(areas))), CASE_COUNT)
    days["area"], days["volume"] = np.unique(areas), 1000
    days["cases"] = rng.poisson(cases_per_area / 3, days["cases"].shape)
    days["cases"][-3:, 1000, 0] += 40
    start_s = time.process_time()
    assert detect_clusters(days, layout, 0, day_ended=True)
    return days.shape[1], cases_per_area, f"{time.process_time() - start_s:.2f}"


if __name__ == "__main__":
    compile_kernels()
    print_table(["Areas", "Cases an area a day", "CPU s"], map(measure_cpu_time, (0.06, 1, 20)))
    for seeds, is_overdispersed in ((SEEDS, False), (OVERDISPERSED_SEEDS, True)):
        print_table(
            ["Method", "Found, 1+ case a day", "Found, all", "Mean day", "False in 100 days"],
            list(measure_detection(seeds, is_overdispersed)),
        )
