"""Process-wide tuning for passing large batches between a few threads."""

import ctypes
import gc
import platform
import sys

from broadstreet.core.gc_tuning import raise_gc_thresholds
from broadstreet.kafka.consumer_group import FETCH_BYTES

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from its malloc.h


def tune_process() -> None:
    """Tune the garbage collector and the GIL. Call it after the long-lived imports."""
    gc.collect()
    gc.freeze()
    raise_gc_thresholds()
    # A thread that returns from a socket call should not wait the default 5 ms for the GIL.
    sys.setswitchinterval(0.002)


def tune_allocator() -> None:
    """Tune malloc. Call it before any thread starts, as only the main arena can be trimmed."""
    if _GLIBC:
        # Otherwise each fetch's memory goes back to the kernel, and is faulted in again.
        _GLIBC.mallopt(_MMAP_THRESHOLD, FETCH_BYTES * 5 // 4)
        _GLIBC.mallopt(_TRIM_THRESHOLD, FETCH_BYTES * 4)
        _GLIBC.mallopt(_ARENA_MAX, 1)


def release_memory(*, collect: bool) -> None:
    """Return the heap's free pages to the operating system. `collect` first frees any cycles."""
    if collect:
        gc.collect()  # a few unreachable objects can each hold an arena of 1 MB
    if _GLIBC:
        _GLIBC.malloc_trim(0)
