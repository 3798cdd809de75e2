"""The distribution of the mixture's statistic under the null hypothesis, by Monte Carlo."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from broadstreet_models.arrays import Floats, Ints
from broadstreet_models.clusters.circles import Circles
from broadstreet_models.clusters.mixture import RELATIVE_RISKS, Mixture
from broadstreet_models.clusters.statistic import divide_or_zero
from broadstreet_models.jit import kernel

_FIRST_BLOCK_REPLICATES = 32  # enough to end the test on most days with no cluster
_MAX_BLOCK_REPLICATES = 128
_MAX_BLOCK_CELLS = 500_000  # areas times replicates
_SPLITMIX_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_SPLITMIX_MULTIPLIERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def simulate_statistics(
    cases: Floats,
    expected: Floats,
    circles: Circles,
    mixture: Mixture,
    replicate_count: int,
    rng: np.random.Generator,
) -> Iterator[Floats]:
    """Yield, in blocks, the log of the statistic of each of `replicate_count` replicates.

    In a replicate, each of an area's `cases` falls on a recent day with the probability that gives
    that day its `expected` count.
    """
    max_days, min_counts = mixture.min_counts.shape[2], mixture.min_counts.astype(np.int32)
    max_size = min(_MAX_BLOCK_REPLICATES, max(1, _MAX_BLOCK_CELLS // len(cases)))
    size = min(_FIRST_BLOCK_REPLICATES, max_size)
    while size := min(size, replicate_count):
        counts = draw_counts(cases, expected, max_days, size, rng)
        yield _sum_terms(counts, *circles, mixture.offsets, min_counts, np.log(RELATIVE_RISKS))
        replicate_count, size = replicate_count - size, min(2 * size, max_size)


def draw_counts(
    cases: Floats, expected: Floats, max_days: int, replicate_count: int, rng: np.random.Generator
) -> NDArray[np.int32]:
    """Draw the cases in the last 1 to `max_days` days, indexed by area, duration and replicate."""
    recent = np.cumsum(expected[:, : -max_days - 1 : -1], axis=1)
    totals = cases.sum(axis=1, keepdims=True)
    shares = np.minimum(1, divide_or_zero(recent[:, -1:], totals))
    recent_totals = rng.binomial(totals.astype(np.int64), shares, (len(cases), replicate_count))
    limits = np.round(divide_or_zero(recent, recent[:, -1:]) * 2**16).astype(np.int32)
    return _draw_days(recent_totals, limits, rng.bit_generator.random_raw(len(cases)))


@kernel
def _draw_days(
    totals: Ints, limits: NDArray[np.int32], seeds: NDArray[np.uint64]
) -> NDArray[np.int32]:
    """For each area and replicate, draw `totals` variates, and count those under each limit."""
    counts = np.empty((len(totals), limits.shape[1], totals.shape[1]), np.int32)
    words = np.empty(totals.sum(axis=1).max() // 4 + 1, np.uint64)
    variates = words.view(np.uint16)
    for area in range(len(totals)):
        _fill_random(words[: totals[area].sum() // 4 + 1], seeds[area])
        start = 0
        for replicate in range(totals.shape[1]):
            values = variates[start : start + totals[area, replicate]]
            start += len(values)
            for day in range(limits.shape[1]):
                limit, count = limits[area, day], np.int32(0)
                for index in range(len(values)):
                    count = np.int32(count + (np.int32(values[index]) < limit))
                counts[area, day, replicate] = count
    return counts


@kernel
def _fill_random(words: NDArray[np.uint64], seed: np.uint64) -> None:
    """Fill `words` by SplitMix64, so that variates are drawn into one small buffer."""
    for index in range(len(words)):
        state = seed + np.uint64(index) * _SPLITMIX_INCREMENT
        state = (state ^ (state >> np.uint64(30))) * _SPLITMIX_MULTIPLIERS[0]
        state = (state ^ (state >> np.uint64(27))) * _SPLITMIX_MULTIPLIERS[1]
        words[index] = state ^ (state >> np.uint64(31))


@kernel
def _sum_terms(
    counts: NDArray[np.int32],
    members: Ints,
    bounds: Ints,
    offsets: Floats,
    min_counts: NDArray[np.int32],
    log_risks: Floats,
) -> Floats:
    """Return the log of the statistic of each replicate in `counts`, from `draw_counts`."""
    center_count, radius_count, max_days = min_counts.shape
    size = counts.shape[2]
    rows = counts.reshape(center_count, max_days * size)  # contiguous, so that sums are vectorized
    statistics, sums = np.zeros(size), np.empty(max_days * size, np.int32)
    sums_by_day = sums.reshape(max_days, size)
    for center in range(center_count):
        sums[:] = 0
        for radius in range(radius_count):
            for position in range(bounds[center, radius], bounds[center, radius + 1]):
                member = members[position]
                for index in range(len(sums)):
                    sums[index] += rows[member, index]
            for day in range(max_days):
                min_count, max_count = min_counts[center, radius, day], np.int32(0)
                for replicate in range(size):  # vectorized, unlike the next loop
                    max_count = max(max_count, sums_by_day[day, replicate])
                if max_count < min_count:
                    continue
                for replicate in range(size):
                    observed = sums_by_day[day, replicate]
                    if observed >= min_count:
                        ratio = _compute_ratio(observed, offsets[center, radius, day], log_risks)
                        statistics[replicate] += ratio
    return np.log(statistics)


@kernel
def _compute_ratio(observed: int, offsets: Floats, log_risks: Floats) -> float:
    """Return the exponential of one cylinder's term."""
    term = -np.inf
    for risk in range(len(log_risks)):
        term = max(term, observed * log_risks[risk] + offsets[risk])
    return math.exp(term)
