"""Detecting a delimited file's separator and header, below any title or comments."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from statistics import median_high
from typing import NamedTuple

from broadstreet.core.errors import UserError
from broadstreet.files.column_mapping import TableSchema
from broadstreet.files.input_stream import InputStream
from broadstreet.files.rows import SPREADSHEET_ERRORS

COMMENT_PREFIXES = ("#", "```", "sep=")

_MAX_HEADER_LINES, _MAX_HEADER_BYTES = 50, 1 << 18
_SAMPLE_LINES = 200
_NO_SEPARATOR = "\x1f"
_SEPARATORS = ("\t", ";", ",", "|", " ")  # a comma may be a decimal point, so ; comes first
_NUMBER_CELL = re.compile(r'(?:^|[\s,;|])"?-?[0-9]')
_ONE_QUOTED_CELL = re.compile(r'^"((?:[^"]|"")*+)"[;,]*$')
_ROW_NAME = re.compile(r'"[0-9]+"')
_TIME_CELL = re.compile(r"[0-9]:[0-9]{2}|^[0-9]{10,19}$")


class Header(NamedTuple):
    line_count: int  # of the lines in `InputStream.peek_head` that precede the rows
    separator: str
    cells: list[str]  # empty strings if the file has no header
    indexes: dict[str, int]


def is_comment(line: str) -> bool:
    """Return whether `line` is a comment, a code fence, or Excel's declaration of the separator."""
    return line.startswith(COMMENT_PREFIXES) and not line.startswith(SPREADSHEET_ERRORS)


def find_header(source: InputStream, schema: TableSchema) -> Header | None:
    """Return the first line that names the most columns of `schema`, or None if there is no row.

    Raises `UserError` if a required column is missing.
    """
    head = source.peek_head()[:_MAX_HEADER_BYTES].decode(errors="replace").split("\n")
    if (header := _choose_header(head, source, schema)) is None:
        return None
    source.add_column_names(header.cells)
    positions = schema.get_mapped_indexes(source.context.columns)
    source.context.matched_columns |= positions.keys() & header.indexes.keys()
    sample = head[header.line_count :][:_SAMPLE_LINES]
    source.get_sample_rows = lambda: (_split_line(line, header.separator) for line in sample)
    return header


def _choose_header(head: list[str], source: InputStream, schema: TableSchema) -> Header | None:
    candidates = list(_find_candidates(head, source, schema))
    valid = [
        h for h in candidates if schema.has_required(h.indexes) and _is_header(h, head, schema)
    ]
    if valid:
        best = max(valid, key=_count_columns)
        return _include_rows_above(_add_row_name_column(best, head), head)
    if not (lines := _filter_content(head)[:_MAX_HEADER_LINES]):
        return None
    if schema.has_required(positions := schema.get_mapped_indexes(source.context.columns)):
        last_index = max(positions.values())
        separator, width = _detect_separator(lines, min_width=last_index + 1)
        if width <= last_index:
            raise UserError(f"{source.name} has no column {last_index + 1}, which --column names")
        max_width = max(len(_split_line(line, separator)) for line in lines)
        return Header(0, separator, [""] * max_width, positions)
    if schema.headerless and (header := _detect_headerless(head, schema.required[0])):
        return header
    raise _explain_missing_columns(source, schema, lines, candidates)


def _explain_missing_columns(
    source: InputStream, schema: TableSchema, lines: list[str], candidates: list[Header]
) -> UserError:
    if "\0" in lines[0]:
        return UserError(f"{source.name} is not UTF-8 text; if it is text, add --encoding")
    if any(s in cell for s in ",;\t" for cell in _ONE_QUOTED_CELL.findall(lines[0])):
        return UserError(
            f"{source.name} has each row in one quoted cell; split it with a spreadsheet's "
            "Text to Columns, or use the original file"
        )
    if candidates:
        best = max(candidates, key=_count_columns)
        if not any(map(_NUMBER_CELL.match, best.cells)) or _count_columns(best) > 1:
            return schema.create_missing_error(source.name, best.indexes, best.cells)
    cells = _split_line(lines[0], _detect_separator(lines, min_width=2)[0])
    if schema.is_mappable and any(map(_NUMBER_CELL.match, cells)):
        options = (f"--column {name}={n}" for n, name in enumerate(schema.required[0], 1))
        return UserError(
            f"{source.name} has no column `{schema.required[0][0]}` and no header row; "
            f"give each column's position, as in {' '.join(options)}"
        )
    is_header = len(cells) > 1 and not any(map(_NUMBER_CELL.match, cells))
    return schema.create_missing_error(source.name, {}, cells if is_header else ())


def _count_columns(header: Header) -> int:
    return len(set(header.indexes.values()))


def _find_candidates(head: list[str], source: InputStream, schema: TableSchema) -> Iterator[Header]:
    positions = schema.get_mapped_indexes(source.context.columns)
    mapping = {
        column: name for column, name in source.context.columns.items() if column not in positions
    }
    filled = ((number, line) for number, line in enumerate(head, 1) if line.strip())
    for number, line in islice(filled, _MAX_HEADER_LINES):
        for separator in _list_separators(line, schema):
            cells = _split_line(line.lstrip("# "), separator)
            indexes = schema.find_columns(cells, mapping)
            # Prose splits at spaces too, so an unquoted header that does must hold nothing else.
            is_prose = (
                separator == " " and '" "' not in line and len({*indexes.values()}) < len(cells)
            )
            if not indexes or is_prose or (len(cells) == 1 and separator != _NO_SEPARATOR):
                continue
            if positions:
                if any(_is_data_cell(cells, index) for index in positions.values()):
                    continue
                indexes = {k: i for k, i in indexes.items() if k.partition(":")[0] not in positions}
                indexes |= {column: i for column, i in positions.items() if i < len(cells)}
            yield Header(number, separator, cells, indexes)


def _list_separators(line: str, schema: TableSchema) -> list[str]:
    """Return the separators that the header `line` may have, in order of preference."""
    separators = [separator for separator in _SEPARATORS if separator in line]
    if separators == [" "] and schema.has_required(schema.find_columns([line], {})):
        return [_NO_SEPARATOR]  # one name, such as "Tweet Text"
    return [*separators, _NO_SEPARATOR]


def _is_data_cell(cells: list[str], index: int) -> bool:
    return index < len(cells) and bool(_NUMBER_CELL.search(cells[index]))


def _is_header(header: Header, head: list[str], schema: TableSchema) -> bool:
    if head[header.line_count - 1].startswith("#"):
        below = _filter_content(head[header.line_count :])[:1]
        return all(len(_split_line(line, header.separator)) == len(header.cells) for line in below)
    # In a headerless list, someone may be called "user". Unlike a title, an id has no space.
    above = _filter_content(head[: header.line_count - 1])
    is_single_column = schema.headerless and sum(map(bool, header.cells)) == 1
    return not is_single_column or all(" " in line.strip() for line in above)


def _add_row_name_column(header: Header, head: list[str]) -> Header:
    """Add the first column that R's `write.table` fills with row numbers, and gives no name."""
    first_row = next(iter(_filter_content(head[header.line_count :][:_MAX_HEADER_LINES])), "")
    is_quoted = head[header.line_count - 1].startswith('"') and _ROW_NAME.match(first_row)
    if not is_quoted or _count_cells(first_row, header.separator) != len(header.cells) + 1:
        return header
    indexes = {column: index + 1 for column, index in header.indexes.items()}
    return header._replace(cells=["", *header.cells], indexes=indexes)


def _include_rows_above(header: Header, head: list[str]) -> Header:
    """Start at the first data row above `header`, if there is one, as in a sorted file."""
    time_index = header.indexes.get("time", header.indexes.get("date"))
    for index, line in enumerate(head[: header.line_count - 1]):
        cells = _split_line(line, header.separator)
        if time_index is None or len(cells) != len(header.cells) or is_comment(line):
            continue
        if _TIME_CELL.search(cells[time_index]) and 2 * sum(map(bool, cells)) > len(cells):
            return header._replace(line_count=index)
    return header


def _detect_headerless(head: list[str], columns: tuple[str, ...]) -> Header | None:
    """Detect a file that holds just `columns`, and no header of unknown names."""
    lines = _filter_content(head)[:_MAX_HEADER_LINES]
    separator, width = _detect_separator(lines, min_width=len(columns))
    if width != len(columns):
        return None
    rows = [line for line in lines if _count_cells(line, separator) == width] or lines
    is_numeric = [bool(_NUMBER_CELL.search(line)) for line in rows]
    if width > 1 and len(rows) > 1 and not is_numeric[0] and all(is_numeric[1:]):
        return None
    above = head[: head.index(rows[0])]
    title_count = 0 if any(_NUMBER_CELL.match(line) for line in above) else len(above)
    indexes = {column: index for index, column in enumerate(columns)}
    return Header(title_count, separator, [""] * width, indexes)


def _detect_separator(lines: list[str], min_width: int) -> tuple[str, int]:
    """Return the first separator that gives most `lines` `min_width` cells, and their width."""
    for separator in _SEPARATORS:
        width = median_high(_count_cells(line, separator) for line in lines)
        if width >= max(min_width, 2) and (separator != " " or min_width > 1):
            return separator, width
    trailing = (s for s in _SEPARATORS if all(line.endswith(s) for line in lines))
    return next(trailing, _NO_SEPARATOR), 1


def _count_cells(line: str, separator: str) -> int:
    return len(_split_line(line.rstrip(separator), separator))


def _split_line(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def _filter_content(lines: list[str]) -> list[str]:
    return [line for line in lines if line.strip(' \t,;"') and not is_comment(line)]
