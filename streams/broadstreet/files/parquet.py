"""Reading Parquet with DuckDB."""

from collections.abc import Iterator
from typing import Any

from broadstreet.core.errors import UserError
from broadstreet.core.processes import create_temporary_directory
from broadstreet.files.column_mapping import TableSchema
from broadstreet.files.input_stream import InputStream
from broadstreet.files.rows import RowBatch
from broadstreet.files.temporary_files import append_bytes

_BATCH_ROWS, _BATCH_CHARACTERS = 8192, 4 << 20
_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",  # otherwise it spills posts into the working directory
    "threads": 2,  # each holds a group of rows in memory
}
_TEXT_CASTS = {
    "blob": "coalesce(try(decode({0})), {0}::VARCHAR)",  # bytes that are not UTF-8 are escaped
    # From 2^24 a 32-bit float has rounded its whole numbers, so it is written as a rounded id is.
    "float": "if(abs({0}) < 16777216, {0}::VARCHAR, printf('%.9e', {0}))",
}


def read_parquet(source: InputStream, schema: TableSchema) -> Iterator[RowBatch]:
    """Yield the rows of `source` in batches. A row's line number counts rows from 1."""
    import duckdb  # slow to import, and the worker must not

    with create_temporary_directory() as directory, duckdb.connect(config=_CONFIG) as connection:
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        # The copy serves pipes too, and keeps DuckDB from taking a name for a pattern or a URL.
        copy = directory / "table.parquet"
        for chunk in source.chunks:
            append_bytes(copy, chunk)
        try:
            yield from _fetch_rows(connection, str(copy), source, schema)
        except duckdb.OutOfMemoryException:
            raise UserError(
                f"{source.name} has a group of rows that does not fit in memory; "
                "save it with smaller row groups, or as CSV"
            ) from None
        except duckdb.Error, UnicodeError:
            raise UserError(f"the Parquet data in {source.name} is cut off or damaged") from None


def _fetch_rows(
    connection: Any, file: str, source: InputStream, schema: TableSchema
) -> Iterator[RowBatch]:
    description = connection.execute("FROM read_parquet(?) LIMIT 0", [file]).description
    columns = dict(
        column
        for number, (name, column_type, *_) in enumerate(description, 1)
        for column in _flatten_column(name, column_type, f"#{number}")
    )
    header = list(columns)
    source.add_column_names(header)
    if not schema.has_required(indexes := schema.find_columns(header, source.context.columns)):
        raise schema.create_missing_error(source.name, indexes, header)
    source.context.check_columns_if_last_file()
    names = {column: header[index] for column, index in indexes.items()}
    selected = list(dict.fromkeys(names.values()))
    texts = ", ".join(f"coalesce({columns[name]}, '')" for name in selected)
    result = connection.execute(f"SELECT {texts} FROM read_parquet(?)", [file])
    line, count = 1, 32
    while rows := result.fetchmany(count):
        values = dict(zip(selected, zip(*rows, strict=True), strict=True))
        cells = {column: list(values[name]) for column, name in names.items()}
        text_names = {name for key, name in names.items() if key.startswith("text")}
        size = sum(sum(map(len, values[name])) for name in text_names)
        count = min(_BATCH_ROWS, 1 + count * _BATCH_CHARACTERS // (1 + size))
        yield RowBatch(source, range(line, line + len(rows)), cells, names=names)
        line += len(rows)


def _flatten_column(name: str, column_type: Any, sql: str) -> Iterator[tuple[str, str]]:
    """Yield each field's dotted name, and SQL for its text that quotes no name."""
    if column_type.id == "struct":
        for number, (field, field_type) in enumerate(column_type.children, 1):
            yield from _flatten_column(
                f"{name}.{field}", field_type, f"struct_extract_at({sql}, {number})"
            )
    else:
        yield name, _TEXT_CASTS.get(column_type.id, "{0}::VARCHAR").format(sql)
