"""The options for reading files, and the counts of their rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from pathlib import Path
from typing import NamedTuple

from broadstreet.core.errors import UserError
from broadstreet.files.column_aliases import normalize_name
from broadstreet.files.column_mapping import NO_COLUMN

STDIN = Path("-")
_EXAMPLES_PER_REASON = 3


class RowReject(NamedTuple):
    file: str
    line: int  # where the row starts; in Parquet, the row's number
    reason: str
    detail: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.detail} ({self.reason})"


@dataclass(slots=True)
class ReadContext:
    """One command's read options and row counts, for any number of files."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """From our name for a column to the file's name for it, or its position counted from 1."""
    zone: tzinfo = UTC
    day_first: bool | None = None
    encoding: str = "utf-8-sig"
    live: bool = False
    """Whether to yield each line as it arrives, without waiting to fill a batch."""
    on_progress: Callable[[float], None] = lambda size: None
    """Called with the number of further bytes read, before decompression."""
    on_reject: Callable[[RowReject], None] = lambda example: None
    """Called with each of `examples` as it is found."""
    on_note: Callable[[str], None] = lambda note: None
    """Called with each distinct remark on how a file is read."""
    is_single_file: bool = False
    """Whether the command reads only one file, so that its header must satisfy `columns`."""
    has_unread_posts: bool = False
    """Whether posts are read later, so that `columns` may name a column not yet seen."""

    matched_columns: set[str] = field(default_factory=set)
    """The keys of `columns` whose value some file has."""
    notes: set[str] = field(default_factory=set)
    used_count: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    """Valid rows that were dropped, named as in `DecodedBatch.counts`."""
    examples: list[RowReject] = field(default_factory=list)
    """The first few rejects of each reason."""

    def add_reject(self, path: Path, line: int, reason: str, detail: str) -> None:
        """Count a rejected row at `line` of the file `path`, and keep the first few as examples."""
        self.rejected[reason] += 1
        if self.rejected[reason] <= _EXAMPLES_PER_REASON:
            self.examples.append(RowReject(get_display_name(path), line, reason, detail))
            self.on_reject(self.examples[-1])

    def match_column_names(self, names: Iterable[str]) -> None:
        """Add to `matched_columns` each key of `columns` whose value is among `names`."""
        if self.columns:
            normalized = set(map(normalize_name, names))
            matches = (k for k, name in self.columns.items() if normalize_name(name) in normalized)
            self.matched_columns.update(matches)

    def require_mapped_columns(self) -> None:
        """Raise `UserError` if `columns` names a column that no file has."""
        for column, mapped_name in self.columns.items():
            if column not in self.matched_columns and mapped_name != NO_COLUMN:
                raise UserError(
                    f"--column {column}={mapped_name}: no file has a column `{mapped_name}`"
                )

    def check_columns_if_last_file(self) -> None:
        """Call `require_mapped_columns` if no file follows the one whose header was just read."""
        if (self.is_single_file or self.live) and not self.has_unread_posts:
            self.require_mapped_columns()

    def require_rows(self) -> None:
        """Raise `UserError` if no row was usable."""
        if self.used_count:
            return
        if self.examples:
            raise UserError(f"no row was usable; {self.examples[0]}")
        set_aside = (
            f"; set aside: {format_counts(self.counts)}" if self.counts else ": there is none"
        )
        raise UserError(f"no row was usable{set_aside}")

    def require_no_rejects(self) -> None:
        """Raise `UserError` if any row was rejected."""
        if self.examples:
            raise UserError(f"cannot use {self.examples[0]}")

    def format_summary(self) -> list[str]:
        """Return a line for the rejects and one for the other dropped rows, if there are any."""
        kinds = (("rejected", self.rejected), ("set aside", self.counts))
        return [f"{kind}: {format_counts(counts)}" for kind, counts in kinds if counts]


def get_display_name(path: Path) -> str:
    """Return the name of `path` for messages."""
    return "standard input" if path == STDIN else str(path)


def format_counts(counts: Counter[str]) -> str:
    """Format `counts` as in "3 retweet, 1 repeat"."""
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
