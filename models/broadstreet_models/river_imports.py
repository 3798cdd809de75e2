"""Importing a class from River without the rest of it, which costs a second and 50 MB."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

_lock = RLock()


@contextmanager
def defer_unused_modules() -> Iterator[None]:
    """Make lazy the imports that River's own modules execute within the block."""
    with _lock:
        mode, previous_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
        sys.set_lazy_imports_filter(lambda importer, *_: importer.partition(".")[0] == "river")
        sys.set_lazy_imports("all")
        try:
            yield
        finally:
            sys.set_lazy_imports(mode)
            sys.set_lazy_imports_filter(previous_filter)
