"""Detects drift in the share of posts that are flagged."""

from collections import deque
from typing import NamedTuple

import numpy as np

from broadstreet_models.arrays import Bools
from broadstreet_models.river_imports import defer_unused_modules

with defer_unused_modules():
    from river.drift import ADWIN

BLOCK_SIZE = 1000

_MAX_PENDING_BLOCKS = 100_000
_MIN_BLOCKS = 32  # ADWIN tests no more often than this
_MIN_DRIFT_RATIO = 1.3  # on a large stream ADWIN also detects negligible changes


class RateSample(NamedTuple):
    """Rates, in flagged posts per 1,000."""

    rate: float
    drifted_from: float | None


class DriftMonitor:
    """One thread may call `add` while another calls `read`."""

    def __init__(self) -> None:
        self._blocks: deque[int] = deque(maxlen=_MAX_PENDING_BLOCKS)
        self._post_count = self._flagged_count = 0  # in the current block
        self._detector = ADWIN()

    def add(self, flags: Bools) -> None:
        while len(flags) >= (remaining := BLOCK_SIZE - self._post_count):
            self._blocks.append(self._flagged_count + int(np.count_nonzero(flags[:remaining])))
            self._post_count, self._flagged_count, flags = 0, 0, flags[remaining:]
        self._post_count += len(flags)
        self._flagged_count += int(np.count_nonzero(flags))

    def read(self) -> RateSample | None:
        """Pass new blocks to ADWIN (Bifet and Gavaldà, 2007). Return None if there are too few."""
        if len(self._blocks) < _MIN_BLOCKS:
            return None
        drifted_from = None
        for _ in range(len(self._blocks)):
            baseline = self._detector.estimation
            self._detector.update(self._blocks.popleft())
            if self._detector.drift_detected and drifted_from is None:
                drifted_from = baseline
        rate = self._detector.estimation
        if drifted_from is not None and max(rate, drifted_from) < _MIN_DRIFT_RATIO * min(
            rate, drifted_from
        ):
            drifted_from = None
        return RateSample(rate, drifted_from)
