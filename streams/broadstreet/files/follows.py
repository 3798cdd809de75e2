"""Reading follow lists: tables, JSON, or headerless pairs as SNAP publishes them."""

import re
from collections.abc import Iterator
from itertools import compress, count
from operator import ne
from pathlib import Path
from typing import NamedTuple

import numpy as np

from broadstreet.files.column_mapping import TableSchema
from broadstreet.files.input_stream import InputStream
from broadstreet.files.json_rows import expand_pages, find_notices, read_objects
from broadstreet.files.json_splitter import JsonRecords, is_json, read_records
from broadstreet.files.read_context import ReadContext
from broadstreet.files.rows import RowBatch
from broadstreet.files.tables import read_table
from broadstreet.schema.records import Notice
from broadstreet_models.arrays import Bools

_FOLLOWS = TableSchema((("follower", "followee"), ("user", "friend")), ("active",), headerless=True)
_UNDIRECTED = re.compile(rb"^#.{0,40}\bundirected\b", re.IGNORECASE | re.MULTILINE)


class FollowBatch(NamedTuple):
    """A batch of rows in file order, without self-follows."""

    follower: list[str]
    followee: list[str]
    mutual: Bools  # the row stands for both directions
    active: Bools  # false undoes what an earlier row said


def read_follows(
    path: Path, context: ReadContext, notices: list[Notice] | None = None
) -> Iterator[FollowBatch]:
    """Yield the follows in the file `path`.

    A JSON file's forget notices are added to `notices` or, if that is None, rejected.
    """
    source = InputStream(path, context)
    if notices is not None and is_json(source):
        batches = (
            _extract_forget_notices(expand_pages(records), notices, context)
            for records in read_records(source)
        )
        tables = read_objects(source, batches, _FOLLOWS)
    else:
        tables = read_table(source, _FOLLOWS)
    undirected = not source.is_parquet and bool(_UNDIRECTED.search(source.peek_head()))
    return (_convert_rows(rows, undirected) for rows in tables)


def _convert_rows(rows: RowBatch, undirected: bool) -> FollowBatch:
    mutual = _merge_friend_columns(rows) | undirected
    first, second = ("follower", "followee") if "followee" in rows.cells else ("user", "friend")
    follower, followee = rows.read_ids(first), rows.read_ids(second)
    active = np.ones(len(rows), np.bool_)
    if "active" in rows.cells:
        active = np.array([flag is not False for flag in rows.read_flags("active")])
    usable = rows.reject_invalid()
    keep = usable & np.fromiter(map(ne, follower, followee, strict=True), np.bool_, len(rows))
    if self_follow_count := int(usable.sum() - keep.sum()):
        rows.source.context.counts["self_follow"] += self_follow_count
    if not keep.all():
        follower, followee = (list(compress(ids, keep.tolist())) for ids in (follower, followee))
    return FollowBatch(follower, followee, mutual[keep], active[keep])


def _extract_forget_notices(
    records: JsonRecords, notices: list[Notice], context: ReadContext
) -> JsonRecords:
    for index, notice in find_notices(records.values).items():
        if notice.kind == "forget":
            notices.append(notice)
            records.values[index] = b""
            context.used_count += 1
    return records


def _merge_friend_columns(rows: RowBatch) -> Bools:
    """Return which `rows` are `user,friend`. In a mixed batch, copy them to the follow columns."""
    cells = rows.cells
    has_follow_columns, has_friend_columns = (
        cells.keys() >= set(columns) for columns in _FOLLOWS.required
    )
    if not (has_follow_columns and has_friend_columns):
        if not has_follow_columns:
            cells.pop("followee", None)
        return np.full(len(rows), has_friend_columns)
    mutual = [not (a or b) for a, b in zip(cells["follower"], cells["followee"], strict=True)]
    for row in compress(count(), mutual):
        cells["follower"][row], cells["followee"][row] = cells["user"][row], cells["friend"][row]
    return np.array(mutual)
