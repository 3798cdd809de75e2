"""Compiling functions with numba."""

import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba

to_int64 = cast(Callable[[int], int], numba.int64)
"""In a kernel, casts to int64, so that the callee is compiled for one signature only."""

_SHARED_SOURCES = [Path(__file__).with_name(name) for name in ("risk.py", "rules.py")]


def kernel[F: Callable[..., object]](function: F) -> F:
    """Compile `function` on first use, cache it on disk, and release the GIL while it runs."""
    # numba keys its cache by function name and invalidates it only when that file changes, so a
    # kernel that calls into another file would keep running that file's old code.
    function.__qualname__ += _hash_sources(Path(function.__code__.co_filename).parent)
    return cast(F, numba.njit(cache=True, nogil=True)(function))


def is_cached(compiled: Any) -> bool:
    """Return whether the kernel `compiled` is in the disk cache for this Python version."""
    index = f"*.{compiled.__qualname__}-*.py{sys.version_info.major}{sys.version_info.minor}.nbi"
    return any(Path(compiled.stats.cache_path).glob(index))


@cache
def _hash_sources(directory: Path) -> str:
    """Return a name suffix that changes with the sources in `directory` and the shared sources."""
    sources = b"".join(
        path.read_bytes() for path in [*sorted(directory.glob("*.py")), *_SHARED_SOURCES]
    )
    return f"_{zlib.crc32(sources):08x}"
