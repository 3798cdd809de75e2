"""Directories in the user's cache, each populated once."""

import fcntl
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from broadstreet.core.errors import UserError


def get_user_directory(variable: str, default: str) -> Path:
    """Return our directory in the XDG base directory `variable`, or in ~/`default` if unset."""
    return Path(os.environ.get(variable) or Path.home() / default).absolute() / "broadstreet"


def ensure_cached(name: str, populate: Callable[[Path], None]) -> Path:
    """Return the cache directory `name`, calling `populate` on it unless a call has completed.

    A file lock serializes processes, and an interrupted call's files are deleted. Directories are
    populated in place, because installed programs record their own paths.
    """
    directory = get_user_directory("XDG_CACHE_HOME", ".cache") / name
    marker = directory / ".complete"
    if marker.exists():
        return directory
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with directory.with_name(f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not marker.exists():
                shutil.rmtree(directory, ignore_errors=True)
                directory.mkdir()
                populate(directory)
                marker.touch()
    except OSError as error:
        raise UserError(
            f"cannot write to {directory} ({error.strerror}); "
            "set XDG_CACHE_HOME to another directory"
        ) from None
    return directory


def build_download_error(subject: str, error: Exception, remedy: str) -> UserError:
    """Return a one-line error that names `subject`, the root cause of `error`, and `remedy`."""
    cause: BaseException = error
    while inner := cause.__cause__ or cause.__context__:
        cause = inner
    detail = " ".join(str(cause).split())[:200]
    return UserError(f"could not download {subject} ({detail}); {remedy}")
