"""Reading CSV, TSV and other delimited text."""

import csv
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from broadstreet.files.column_mapping import TableSchema
from broadstreet.files.header_detection import COMMENT_PREFIXES, Header, find_header, is_comment
from broadstreet.files.input_stream import InputStream
from broadstreet.files.rows import RowBatch
from broadstreet.schema import limits
from broadstreet.schema.validation_errors import RowError, RowErrors

_LONG_ROW = RowError(
    "bad_row", "more cells than the header has; quote text that holds the separator"
)
_TRUNCATED_ROW = RowError("cut_off", "the file ends in the middle of this row")
_BAD_QUOTE = RowError("bad_row", "a quote is not closed, or a cell is over 131,072 characters")

_Row = tuple[int, list[str], RowError | None]
"""The index of a row's first line, its cells, and its error."""


def read_delimited(source: InputStream, schema: TableSchema) -> Iterator[RowBatch]:
    """Yield the rows of `source` in batches, with the columns of `schema`."""
    header = find_header(source, schema)
    if header is None:
        for _ in source.read_lines():  # reports damaged compressed data
            pass
        return
    source.context.check_columns_if_last_file()
    parser = _RowParser(source, header, has_comments=schema.headerless)
    first_row_line = source.first_line_number + header.line_count
    for numbers, lines, _ in source.read_lines():
        start = bisect_left(numbers, first_row_line)
        yield from parser.parse_lines(numbers[start:], list(map(bytes.decode, lines[start:])))
    yield from parser.parse_lines([], [], is_last=True)


class _RowParser:
    """Splits lines into cells. A row with an unmatched quote does not absorb the rows below it."""

    def __init__(self, source: InputStream, header: Header, *, has_comments: bool) -> None:
        self._source, self._header, self._has_comments = source, header, has_comments
        self._width = len(header.cells)
        self._names = {
            column: header.cells[index] or f"column {index + 1}"
            for column, index in header.indexes.items()
        }
        # The start of a row that later lines complete.
        self._pending_lines: list[str] = []
        self._pending_numbers: Sequence[int] = []

    def parse_lines(
        self, numbers: Sequence[int], lines: list[str], *, is_last: bool = False
    ) -> Iterator[RowBatch]:
        """Yield the batch of rows, if any, that end in `lines`, whose numbers are `numbers`."""
        if self._pending_lines:
            lines, numbers = self._pending_lines + lines, [*self._pending_numbers, *numbers]
            self._pending_lines = []
        errors: RowErrors = {}
        if (cells := self._parse_regular_rows(lines)) is None:
            cells, row_numbers = [], list[int]()
            for start, row, error in self._parse_each_row(lines, is_last):
                if error:
                    errors[len(row_numbers)] = error
                cells += row[: self._width] + [""] * (self._width - len(row))
                row_numbers.append(numbers[start])
            self._pending_numbers = numbers[len(lines) - len(self._pending_lines) :]
            numbers = row_numbers
        if numbers:
            indexes = self._header.indexes
            by_index = {index: cells[index :: self._width] for index in set(indexes.values())}
            columns = {name: by_index[index] for name, index in indexes.items()}
            yield RowBatch(self._source, numbers, columns, errors, self._names)

    def _create_reader(self, lines: Iterable[str]) -> Any:
        separator = self._header.separator
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)

    def _parse_regular_rows(self, lines: list[str]) -> list[str] | None:
        """Return all the cells, with no loop in Python, if each of `lines` is one full data row."""
        cells: list[str] = []
        try:
            # Each row is freed at once: thousands of live lists would trigger garbage collection.
            sizes = list(map(len, map(cells.__iadd__, self._create_reader(lines))))
        except csv.Error:
            return None
        width = self._width
        if sizes != list(range(width, width * len(lines) + 1, width)):
            return None
        if self._has_comments and any(map("".join(cells[::width]).__contains__, COMMENT_PREFIXES)):
            return None
        columns = ((cells[index::width], name) for index, name in enumerate(self._header.cells))
        has_only_data = (
            all(map(str.strip, column)) and not (name and name in "".join(column))
            for column, name in columns
        )
        return cells if any(has_only_data) else None

    def _parse_each_row(self, lines: list[str], is_last: bool) -> Iterator[_Row]:
        start = 0
        while start < len(lines):
            first = start
            reader = self._create_reader(lines[index] for index in range(first, len(lines)))
            try:
                for row in reader:
                    end = first + reader.line_num
                    if end - start > 1 and self._has_merged_rows(row, lines[start:end]):
                        raise csv.Error
                    if self._is_data(row, lines[start]):
                        yield start, row, self._validate_row(row)
                    start = end
            except csv.Error as csv_error:
                is_incomplete = "end of data" in str(csv_error)
                if is_incomplete and not is_last and _is_within_size_limit(lines[start:]):
                    self._pending_lines = lines[start:]
                    return
                ends_file = is_incomplete and start + 1 == len(lines)
                row, error = self._split_ignoring_quotes(lines[start], ends_file)
                if self._is_data(row, lines[start]):
                    yield start, row, error
                start += 1

    def _has_merged_rows(self, row: list[str], lines: list[str]) -> bool:
        """Return whether two unmatched quotes have made one cell of several whole `lines`."""
        separator, width = self._header.separator, self._width
        are_whole = width > 2 and all(line.count(separator) == width - 1 for line in lines)
        return are_whole or len(row) != width

    def _split_ignoring_quotes(
        self, line: str, ends_file: bool
    ) -> tuple[list[str], RowError | None]:
        """Split a `line` that is not valid CSV, treating its quotes as text."""
        row = line.removesuffix("\n").split(self._header.separator)
        if ends_file and self._source.ends_mid_line:
            return row, _TRUNCATED_ROW
        return row, None if len(row) == self._width else _BAD_QUOTE

    def _is_data(self, row: list[str], line: str) -> bool:
        if self._has_comments and is_comment(line):
            return False
        if row and row[0].startswith("\ufeff"):  # where two files were concatenated
            row = [row[0][1:], *row[1:]]
        return any(map(str.strip, row)) and row != self._header.cells

    def _validate_row(self, row: list[str]) -> RowError | None:
        if len(row) < self._width and self._source.ends_mid_line:
            return _TRUNCATED_ROW
        return _LONG_ROW if any(map(str.strip, row[self._width :])) else None


def _is_within_size_limit(lines: list[str]) -> bool:
    return sum(map(len, lines)) <= limits.MAX_RECORD_BYTES
