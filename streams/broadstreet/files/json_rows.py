"""Reading JSON objects as the rows of a table."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec

from broadstreet.decoding.format_detection import is_blank, sanitize_record
from broadstreet.decoding.normalization import unwrap_mongo_value
from broadstreet.decoding.notices import FORGET_KINDS, read_notice
from broadstreet.files.column_mapping import TableSchema
from broadstreet.files.input_stream import InputStream
from broadstreet.files.json_splitter import JsonRecords
from broadstreet.files.rows import RowBatch
from broadstreet.schema import limits
from broadstreet.schema.records import Notice
from broadstreet.schema.validation_errors import (
    JSON_ERRORS,
    ValidationError,
    map_catching,
    to_row_error,
)

_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_NOTICE_KEYWORD = re.compile("|".join(('"delete"', "scrub_geo", *FORGET_KINDS)).encode())
_USER_COLUMNS = ("user", "friend", "follower", "followee")
_MAX_CACHED_KEY_SETS = 1000
_MAX_COLUMN_NAMES = 10_000
_MAX_FLATTENED_DEPTH = 8


class _Page(msgspec.Struct):
    """A list of records under one of these keys. An object with an author or a text is a row."""

    data: list[msgspec.Raw] | None = None
    statuses: list[msgspec.Raw] | None = None
    results: list[msgspec.Raw] | None = None
    tweets: list[msgspec.Raw] | None = None
    posts: list[msgspec.Raw] | None = None
    epidata: list[msgspec.Raw] | None = None
    user: None = None
    text: None = None


_decode_page = msgspec.json.Decoder(_Page).decode


def read_objects(
    source: InputStream, batches: Iterable[JsonRecords], schema: TableSchema
) -> Iterator[RowBatch]:
    """Yield `batches` as rows. Each object has its own keys, and nested keys get dotted names."""
    extractor = _CellExtractor(source, schema)
    for numbers, values in batches:
        kept = [pair for pair in zip(numbers, values, strict=True) if not is_blank(pair[1])]
        rows = RowBatch(source, [number for number, _ in kept], {}, names=extractor.names)
        for row, (_, value) in enumerate(kept):
            try:
                for column, cell in extractor.extract_cells(value):
                    if column not in rows.cells:
                        rows.cells[column] = [""] * len(kept)
                    rows.cells[column][row] = cell
            except (*JSON_ERRORS, ValidationError) as error:
                rows.errors[row] = to_row_error(error)
        if not schema.has_required(rows.cells):  # every record is invalid
            rows.cells = {column: [""] * len(kept) for column in schema.required[0]}
            rows.names = dict.fromkeys(rows.cells, "")
        if kept:
            yield rows


def expand_pages(records: JsonRecords) -> JsonRecords:
    """Replace each page among `records` by its items, if the first record is a page."""
    if not records.values or not _list_page_items(records.values[0]):
        return records
    expanded = JsonRecords(lines := list[int](), [])
    for line, value in zip(*records, strict=True):
        items = _list_page_items(value) or [value]
        lines += [line] * len(items)
        expanded.values.extend(items)
    return expanded


def list_keys(values: Iterable[bytes]) -> list[str]:
    """Return every key, nested or not, that the JSON objects among `values` have."""
    objects, _ = map_catching(_decode_flattened, values, (*JSON_ERRORS, ValidationError))
    return list(dict.fromkeys(chain.from_iterable(objects)))


def find_notices(values: Iterable[bytes]) -> dict[int, Notice]:
    """Return the notices among the JSON records `values`, by index."""
    notices = {}
    for index, value in enumerate(values):
        if _NOTICE_KEYWORD.search(value):
            with suppress(*JSON_ERRORS, ValidationError):  # the record is rejected as a row instead
                if notice := read_notice(_decode_object(value)):
                    notices[index] = notice
    return notices


def _list_page_items(value: bytes) -> list[bytes]:
    """Return the objects in the page `value`, or nothing if it is not one, or is past a limit."""
    try:
        page = _decode_page(sanitize_record(value))
    except (*JSON_ERRORS, ValidationError):
        return []
    items = next(filter(None, msgspec.structs.astuple(page)), ())
    if len(items) > limits.MAX_PAGE_POSTS:
        return []
    values = list(map(bytes, items))
    return values if any(each.startswith(b"{") for each in values) else []


class _CellExtractor:
    def __init__(self, source: InputStream, schema: TableSchema) -> None:
        self._source, self._schema = source, schema
        self._get_column_keys = lru_cache(_MAX_CACHED_KEY_SETS)(self._find_column_keys)
        self.names: dict[str, str] = {}

    def extract_cells(self, value: bytes) -> list[tuple[str, str]]:
        record = _decode_flattened(value)
        return [
            (column, cell if type(cell := record[key]) is str else _format_cell(column, cell))
            for column, key in self._get_column_keys(tuple(record))
        ]

    def _find_column_keys(self, keys: tuple[str, ...]) -> list[tuple[str, str]]:
        if len(self._source.column_names) < _MAX_COLUMN_NAMES:
            self._source.add_column_names(keys)
        indexes = self._schema.find_columns(keys, self._source.context.columns)
        if not self._schema.has_required(indexes):
            raise ValidationError(
                "unknown_shape", str(self._schema.create_missing_error("the record", indexes))
            )
        column_keys = [(column, keys[index]) for column, index in indexes.items()]
        self.names.update(column_keys)
        return column_keys


def _decode_flattened(value: bytes) -> dict[str, Any]:
    record = _decode_object(sanitize_record(value))
    if dict not in map(type, record.values()):
        return record
    if record.get("type") == "Feature" and isinstance(record.get("properties"), dict):
        record = {
            "id": record.get("id"),
            **record["properties"],
            "geometry": record.get("geometry"),
        }
    return dict(_flatten_object(record))


def _flatten_object(
    record: dict[str, Any], prefix: str = "", depth: int = 0
) -> Iterator[tuple[str, Any]]:
    """Yield each leaf with its dotted name. A GeoJSON geometry is also yielded whole."""
    for key, value in record.items():
        value = _unwrap_value(value)
        is_nested = isinstance(value, dict) and depth < _MAX_FLATTENED_DEPTH
        if not is_nested:
            yield prefix + key, value
        elif "type" in value and "coordinates" in value:
            yield prefix + key, value | {"coordinates": _unwrap_value(value["coordinates"])}
        if is_nested:
            yield from _flatten_object(value, f"{prefix}{key}.", depth + 1)


def _unwrap_value(value: Any) -> Any:
    """Remove MongoDB's type wrappers from `value` or, if it is a list, from its items."""
    if isinstance(value, list):
        return list(map(unwrap_mongo_value, value))
    return unwrap_mongo_value(value)


def _format_cell(column: str, value: object) -> str:
    """Return the text of a `value` that is not a string."""
    if column in _USER_COLUMNS and type(value) is float and value.is_integer():
        return str(value)  # as pandas and GIS tools write ids; `read_raw_ids` rejects a rounded one
    if value is None or (column == "id" and type(value) is float):  # a rounded post id is none
        return ""
    is_scalar = isinstance(value, int | float)
    if (column == "id" or column in _USER_COLUMNS) and type(value) is not int:
        raise ValidationError("bad_id", f"`{column}` must be text or a whole number with no point")
    if column == "text" and not is_scalar:
        raise ValidationError("bad_field", "`text` must be text")
    return str(value) if is_scalar else msgspec.json.encode(value).decode()
