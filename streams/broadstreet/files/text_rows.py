"""Reading rows that need only a text, for classification and training."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from broadstreet.decoding.format_detection import FormatDetector, detect_formats
from broadstreet.decoding.formats.plain import Plain
from broadstreet.decoding.raw_columns import RawColumns
from broadstreet.decoding.validator import LONG_TEXT
from broadstreet.files.column_mapping import TableSchema
from broadstreet.files.input_stream import InputStream
from broadstreet.files.json_rows import expand_pages, list_keys, read_objects
from broadstreet.files.json_splitter import JsonRecords, is_json, read_records
from broadstreet.files.post_rows import find_retweets, read_row_texts
from broadstreet.files.read_context import ReadContext
from broadstreet.files.rows import RowBatch
from broadstreet.files.tables import read_table
from broadstreet.schema import limits
from broadstreet.schema.records import DecodedBatch, Posts
from broadstreet.schema.validation_errors import RowError
from broadstreet_models.arrays import Bools

_TEXTS = TableSchema((("text",),), ("id", "user", "time", "lang", "retweet", "references"))
_LABELLED = TableSchema(_TEXTS.required, (*_TEXTS.optional, "sick", "label"))
_TWEET_COLUMNS = ("id", "user", "time", "text", "sick", "lang", "retweet")


class TextBatch(NamedTuple):
    """Columns with an entry for every input row, rejected or not. Blank lines are not rows."""

    line: Sequence[int]
    id: list[str]  # "" where there is none
    user: list[str]  # like `time`, as written in the file and unvalidated; "" where there is none
    time: list[str]
    text: list[str]  # "" in a rejected row
    label: NDArray[np.int8]  # from `sick`, else `label`: 1, 0, or -1 for none
    english: Bools  # false only where the row is marked as another language
    retweet: Bools  # marked as one by its format, or starting with "RT @"
    usable: Bools  # false where the row was rejected


def read_texts(path: Path, context: ReadContext, *, labels: bool = True) -> Iterator[TextBatch]:
    """Yield the rows of the file `path`. Each tweet of a page is a row, as is a retweet.

    Without `labels`, label columns are not read, so they cannot reject a row.
    """
    source, schema = InputStream(path, context), _LABELLED if labels else _TEXTS
    if is_json(source):
        batches = read_records(source)
        first = next(batches, JsonRecords((), []))
        sample, batches = first.get_sample(), chain([first], batches)
        if "text" not in context.columns and detect_formats(sample) - {Plain}:
            source.context.match_column_names(list_keys(sample))
            tables = _decode_tweet_rows(source, batches)
        else:
            tables = read_objects(source, map(expand_pages, batches), schema)
    else:
        tables = read_table(source, schema)
    return map(_convert_rows, tables)


def _convert_rows(rows: RowBatch) -> TextBatch:
    texts = read_row_texts(rows)
    rows.add_errors(np.array([len(text) > limits.MAX_TEXT_CHARACTERS for text in texts]), LONG_TEXT)
    is_label_mapped = "label" in rows.source.context.columns and "label" in rows.cells
    flags = rows.read_flags("sick" if "sick" in rows.cells and not is_label_mapped else "label")
    for row in rows.errors:
        texts[row], flags[row] = "", None
    raw_columns = RawColumns([], [], [], texts, flags, rows.read_nullable_texts("lang"))
    retweet = np.array([text.startswith("RT @") for text in texts])
    retweet[find_retweets(rows)] = True
    ids, usable = rows.read_texts("id"), rows.reject_invalid()
    return TextBatch(
        rows.lines,
        ids,
        rows.read_texts("user"),
        rows.read_texts("time"),
        texts,
        raw_columns.encode_verdicts(),
        raw_columns.detect_english(),
        retweet,
        usable,
    )


def _decode_tweet_rows(source: InputStream, batches: Iterable[JsonRecords]) -> Iterator[RowBatch]:
    detector = FormatDetector()
    for lines, values in batches:
        decoded = DecodedBatch(Posts.empty())
        entries: list[tuple[int, tuple[str, ...], RowError | None]] = []
        for record_format, records, posts in detector.group_by_format([values], decoded):
            raw_columns = record_format.to_columns(posts)
            langs = raw_columns.lang or [None] * len(records)
            retweet = np.isin(np.arange(len(records)), raw_columns.retweets).tolist()
            origin = raw_columns.id, raw_columns.user, raw_columns.time
            cells = zip(*origin, raw_columns.text, raw_columns.sick, langs, retweet, strict=True)
            entries += [
                (record, tuple("" if cell is None else str(cell) for cell in row), None)
                for record, row in zip(records.tolist(), cells, strict=True)
            ]
        entries += [
            (record, ("",) * len(_TWEET_COLUMNS), RowError(*row_error))
            for record, *row_error in decoded.rejects
        ]
        entries.sort(key=lambda entry: entry[0])
        source.context.counts.update(decoded.counts)
        if entries:
            columns = map(list, zip(*(row for _, row, _ in entries), strict=True))
            yield RowBatch(
                source,
                [lines[record] for record, _, _ in entries],
                dict(zip(_TWEET_COLUMNS, columns, strict=True)),
                {row: row_error for row, (_, _, row_error) in enumerate(entries) if row_error},
            )
