"""Garbage collector thresholds for batch processing."""

import gc


def raise_gc_thresholds() -> None:
    """Collect less often: each batch allocates many objects and almost no reference cycles."""
    gc.set_threshold(200_000, 10, 10)
