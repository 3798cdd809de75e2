"""Mapping the columns that a reader requires to those that a file has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from broadstreet.core.errors import UserError
from broadstreet.files.column_aliases import COLUMN_ALIASES, normalize_name

NO_COLUMN = "-"
"""The value of `--column` that disables a column."""

_MULTI_SOURCE_COLUMNS = frozenset(
    ("time", "date", "year", "text", "lat", "lon", "point", "retweet", "references")
)
_MAX_LISTED_NAMES = 30
_MAX_NAME_LENGTH = 40


@dataclass(frozen=True)
class TableSchema:
    """The columns of one kind of table, by their keys in `COLUMN_ALIASES`."""

    required: tuple[tuple[str, ...], ...]  # a table must have all the columns of any one of these
    optional: tuple[str, ...] = ()
    headerless: bool = False  # whether a file may hold just the first set, with no header
    is_mappable: bool = True  # whether `--column` applies

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(sum(self.required, ()) + self.optional))

    @cached_property
    def _aliases(self) -> frozenset[str]:
        return frozenset(alias for column in self.columns for alias in COLUMN_ALIASES[column])

    def find_columns(self, header: Sequence[str], mapping: Mapping[str, str]) -> dict[str, int]:
        """Return the index in `header` of each column that it has.

        `mapping` serves all of a command's files, so the aliases apply where its name is absent.
        A column that may have several sources also gets a key `column:name` for each of them.
        """
        if not mapping and self._aliases.isdisjoint(map(normalize_name, header)):
            return {}
        index_by_name: dict[str, int] = {}
        for index, name in enumerate(header):
            index_by_name.setdefault(name.strip(), index)
            index_by_name.setdefault(normalize_name(name), index)
        index_by_name.pop("", None)
        indexes = {}
        for column in self.columns:
            if (mapped := mapping.get(column, "")) == NO_COLUMN:
                continue
            matches = [name for name in (mapped, normalize_name(mapped)) if name in index_by_name]
            matches = matches[:1] or [n for n in COLUMN_ALIASES[column] if n in index_by_name]
            if matches:
                indexes[column] = index_by_name[matches[0]]
            if column in _MULTI_SOURCE_COLUMNS:
                indexes |= {f"{column}:{normalize_name(n)}": index_by_name[n] for n in matches}
        return indexes

    def get_mapped_indexes(self, mapping: Mapping[str, str]) -> dict[str, int]:
        """Return the index of each column that `mapping` gives by position, counted from 1."""
        values = {column: mapping.get(column, "") for column in self.columns}
        return {column: int(n) - 1 for column, n in values.items() if n.isdecimal() and int(n)}

    def has_required(self, indexes: Mapping[str, object]) -> bool:
        """Return whether `indexes` has all the required columns."""
        return any(indexes.keys() >= set(columns) for columns in self.required)

    def create_missing_error(
        self, file_name: str, indexes: Mapping[str, int], header: Sequence[str] = ()
    ) -> UserError:
        """Return the error for a file that has only the columns `indexes`, listing its `header`."""
        absent = min(
            ([c for c in columns if c not in indexes] for columns in self.required), key=len
        )
        remedy = (
            f"add --column {absent[0]}=NAME if it has another name"
            if self.is_mappable
            else "name it so in a header row"
        )
        message = f"{file_name} has no column {' or '.join(f'`{c}`' for c in absent)}; {remedy}"
        if header:
            return UserError(f"{message}. Its columns are {format_names(header)}")
        return UserError(message)


def format_names(names: Sequence[str]) -> str:
    """Format the first of the column names `names` for a message, without control characters."""
    shortened = (name.strip()[:_MAX_NAME_LENGTH] for name in names[:_MAX_LISTED_NAMES])
    listed = ", ".join(f"`{name if name.isprintable() else ascii(name)}`" for name in shortened)
    return f"{listed}, ..." if len(names) > _MAX_LISTED_NAMES else listed
