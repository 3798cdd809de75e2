"""Converting the Python API's inputs to files, so that frames take the one reading path."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
lazy import duckdb
lazy import pandas
lazy import polars

from broadstreet.api.table import Table
from broadstreet.core.processes import create_temporary_directory
from broadstreet.files.temporary_files import append_bytes, explain_write_errors

type FilePath = str | PathLike[str]
type Input = FilePath | Table | pandas.DataFrame | polars.DataFrame | polars.LazyFrame
type Inputs = Input | Sequence[Input]


class InputFiles:
    """Resolves inputs to paths. Frames are written to a private temporary directory."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._file_count = 0

    def resolve_all(self, inputs: Inputs | None, name: str) -> list[Path]:
        """Return a path for each of `inputs`, the value of the parameter `name`."""
        if inputs is None:
            return []
        items = inputs if isinstance(inputs, list | tuple) else [inputs]
        return [self.resolve(item, name) for item in items]

    def resolve(self, value: Any, name: str) -> Path:
        """Return a path for `value`, the parameter `name`. Raises `TypeError` for another type."""
        if isinstance(value, str | PathLike):
            return Path(value)
        if isinstance(value, Table):
            return self.write_rows(value.to_dicts(), name)
        path = self._create_path(f"{name}.parquet")
        with explain_write_errors():
            if is_instance_of(value, "polars", "DataFrame", "LazyFrame"):
                value.lazy().sink_parquet(path)
            elif is_instance_of(value, "pandas", "DataFrame"):
                _write_pandas_frame(value, path)
            else:
                raise TypeError(
                    f"`{name}` must be a path, or a pandas or Polars frame; "
                    f"got {type(value).__name__}"
                )
        return path

    def write_rows(self, rows: Iterable[Mapping[str, Any]], name: str) -> Path:
        """Write `rows`, the parameter `name`, as JSON Lines, and return the file's path."""
        path = self._create_path(f"{name}.jsonl")
        append_bytes(path, msgspec.json.Encoder().encode_lines(rows))
        return path

    @cached_property
    def _directory(self) -> Path:
        return self._stack.enter_context(create_temporary_directory())

    def _create_path(self, file_name: str) -> Path:
        self._file_count += 1
        return self._directory / f"{self._file_count}-{file_name}"


@contextmanager
def open_input_files() -> Iterator[InputFiles]:
    """Yield an `InputFiles`, and remove its temporary files afterwards."""
    with ExitStack() as stack:
        yield InputFiles(stack)


def is_instance_of(value: object, module_name: str, *class_names: str) -> bool:
    """Return whether `value` has one of the classes of `module_name`, without importing that."""
    module = sys.modules.get(module_name)
    return module is not None and isinstance(value, tuple(getattr(module, n) for n in class_names))


def _write_pandas_frame(frame: Any, path: Path) -> None:
    """Write `frame`, with its index if that is named. pandas's own writer needs PyArrow."""
    index_names = [name for name in frame.index.names if name and name not in frame.columns]
    frame = frame.reset_index(index_names) if index_names else frame
    with duckdb.connect(config={"temp_directory": ""}) as connection:
        # Otherwise the type of an object column is inferred from a sample.
        connection.execute("SET pandas_analyze_sample = 1000000000")
        connection.from_df(frame).write_parquet(str(path))
