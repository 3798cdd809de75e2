"""Atomic writes of output files."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from broadstreet.core.errors import UserError

STDOUT = Path("-")


def require_writable(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Raise `UserError` if one of `outputs` is not writable, repeats, or is one of `inputs`."""
    used_paths = {path.resolve() for path in inputs if path}
    for path in outputs:
        if path is None or path == STDOUT:
            continue
        if path.resolve() in used_paths:
            raise UserError(f"{path} is named twice, and would be overwritten; choose another name")
        used_paths.add(path.resolve())
        with _translate_write_errors(path):
            if path.is_dir():
                raise UserError(f"cannot write {path}: it is a folder")
            if not _is_stream(path):
                TemporaryFile(dir=path.resolve().parent).close()


@contextmanager
def open_output_file(path: Path, *, private: bool = True) -> Iterator[IO[bytes]]:
    """Yield a file that replaces `path` if the block raises no exception. `-` is standard output.

    A `private` file, for personal data, has mode 0600. Any other keeps the mode of the file that it
    replaces, or gets the default mode.
    """
    if path == STDOUT:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with (
        _translate_write_errors(path),
        path.open("wb") if _is_stream(path) else _open_replacement(path.resolve(), private) as file,
    ):
        yield file


def _is_stream(path: Path) -> bool:
    """Return whether `path` is a pipe or a device, which cannot be replaced."""
    return path.exists() and not path.is_file()


@contextmanager
def _open_replacement(path: Path, private: bool) -> Iterator[IO[bytes]]:
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.part")
    opener = partial(os.open, mode=0o600 if private else 0o666)
    try:
        with open(temporary_path, "xb", opener=opener) as file:
            if not private and path.exists():
                shutil.copymode(path, temporary_path)
            yield file
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
