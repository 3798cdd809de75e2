"""Validation errors that reject one row without affecting the others."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec

from broadstreet.schema import limits

JSON_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)


class RowError(NamedTuple):
    """The reason for rejecting a row. `records.Reject` says what each field may hold."""

    reason: str
    detail: str


RowErrors = dict[int, RowError]
"""The first error of each invalid row, by row index."""

TOO_LARGE = RowError("too_large", f"a record may hold at most {limits.MAX_RECORD_BYTES >> 20} MiB")


class ValidationError(ValueError):
    """Raised by a function that reads one value."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.row_error = RowError(reason, detail)


def map_catching[T](
    function: Callable[[Any], T], values: Iterable[Any], error_types: tuple[type[Exception], ...]
) -> tuple[list[T], dict[int, Exception]]:
    """Apply `function` to `values`. Returns the results, and the `error_types` raised by index.

    The loop is `list.extend`, which keeps its results when a call raises and can then resume, so
    valid values cost no Python bytecode.
    """
    results: list[T] = []
    failures: dict[int, Exception] = {}
    calls = map(function, values)
    while True:
        try:
            results.extend(calls)
        except error_types as error:
            failures[len(results) + len(failures)] = error.with_traceback(None)
        else:
            return results, failures


def to_row_error(error: Exception) -> RowError:
    """Convert `error`, a `ValidationError` or one of `JSON_ERRORS`. No detail holds a value."""
    if isinstance(error, ValidationError):
        return error.row_error
    if isinstance(error, msgspec.ValidationError):
        return RowError("bad_field", str(error))
    if isinstance(error, RecursionError):
        return RowError(
            "too_deep", f"a record nests far more than {limits.SUPPORTED_NESTING_DEPTH} levels"
        )
    return RowError("bad_json", "not UTF-8" if isinstance(error, UnicodeError) else str(error))
