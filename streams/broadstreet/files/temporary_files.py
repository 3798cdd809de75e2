"""Writing to a temporary directory, whose disk may be full."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from broadstreet.core.errors import UserError


def append_bytes(path: Path, data: bytes) -> None:
    """Append `data` to the file `path`."""
    with explain_write_errors(), path.open("ab") as file:
        file.write(data)


@contextmanager
def explain_write_errors() -> Iterator[None]:
    """Convert an `OSError` in the block to a `UserError` that names TMPDIR."""
    try:
        yield
    except OSError as error:
        raise UserError(
            f"cannot write a temporary file ({error.strerror}); set TMPDIR to a larger disk"
        ) from None
