"""Weighted sampling with replacement, by inverting the cumulative distribution."""

import numpy as np
from numpy.random import Generator

from broadstreet_models.arrays import Floats, Ints


class WeightedSampler:
    """Index i has the quantiles from `edges[i]` to `edges[i + 1]`, in proportion to its weight."""

    def __init__(self, weights: Floats) -> None:
        ends = np.cumsum(weights)
        self.edges: Floats = np.concatenate([[0], ends / ends[-1]])

    def find_indexes(self, quantiles: Floats) -> Ints:
        return np.searchsorted(self.edges[1:-1], quantiles, side="right")

    def sample_indexes(self, rng: Generator, count: int) -> Ints:
        # Sorted lookups have better cache locality.
        return rng.permutation(self.find_indexes(np.sort(rng.random(count))))
