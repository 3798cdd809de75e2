"""The table type that the Python API returns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

lazy import pandas
lazy import polars


class Table:
    """Named columns of equal length. pandas and Polars are needed only to convert to them.

    >>> Table.from_rows([{"user": "ana", "encounters": {"1h": 2}}]).to_dicts()
    [{'user': 'ana', 'encounters_1h': 2}]
    """

    def __init__(self, columns: Mapping[str, list[Any]]) -> None:
        self._columns = dict(columns)

    @classmethod
    def from_rows(cls, rows: Iterable[Mapping[str, Any]], column_names: Sequence[str] = ()) -> Self:
        """Create a table with `column_names` and any other keys of `rows`, flattened one level."""
        columns: dict[str, list[Any]] = {name: [] for name in column_names}
        for index, row in enumerate(rows):
            cells = _flatten_row(row)
            for name in cells:
                if name not in columns:
                    columns[name] = [None] * index
            for name, column in columns.items():
                column.append(cells.get(name))
        return cls(columns)

    @property
    def column_names(self) -> list[str]:
        return list(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values()), ()))

    def __getitem__(self, name: str) -> list[Any]:
        """Return the column `name`."""
        return self._columns[name]

    def __repr__(self) -> str:
        return f"<Table of {len(self):,} rows: {', '.join(self._columns)}>"

    def to_dicts(self) -> list[dict[str, Any]]:
        """Return a dictionary for each row."""
        rows = zip(*self._columns.values(), strict=True)
        return [dict(zip(self._columns, row, strict=True)) for row in rows]

    def to_pandas(self) -> pandas.DataFrame:
        """Return the table as a pandas frame."""
        return pandas.DataFrame(self._columns)

    def to_polars(self) -> polars.DataFrame:
        """Return the table as a Polars frame."""
        return polars.DataFrame(self._columns, strict=False)


def _flatten_row(row: Mapping[str, Any]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for name, value in row.items():
        if isinstance(value, dict):
            cells |= {f"{name}_{key}": member for key, member in value.items()}
        else:
            cells[name] = value
    return cells
