"""Posts and sick posts by area and local day, with their alarms. See docs/areas.md."""

from broadstreet.areas.aggregator import ROW, AreaAggregator
from broadstreet.areas.config import compute_fingerprint
from broadstreet.areas.history import AreaHistory, DayTotal, read_daily_totals

__all__ = [
    "ROW",
    "AreaAggregator",
    "AreaHistory",
    "DayTotal",
    "compute_fingerprint",
    "read_daily_totals",
]
