"""Reading the rows of a file of any format by column name."""

from collections.abc import Iterator

from broadstreet.files.column_mapping import TableSchema
from broadstreet.files.delimited import read_delimited
from broadstreet.files.input_stream import InputStream
from broadstreet.files.json_rows import expand_pages, read_objects
from broadstreet.files.json_splitter import is_json, read_records
from broadstreet.files.parquet import read_parquet
from broadstreet.files.rows import RowBatch


def read_table(source: InputStream, schema: TableSchema) -> Iterator[RowBatch]:
    """Yield the rows of `source` in batches. Raises `UserError` if a column is missing.

    Empty rows are skipped. Invalid rows remain until `RowBatch.reject_invalid`.
    """
    if source.is_parquet:
        return read_parquet(source, schema)
    if is_json(source):
        return read_objects(source, map(expand_pages, read_records(source)), schema)
    return read_delimited(source, schema)
