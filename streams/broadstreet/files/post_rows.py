"""Converting the rows of a table of posts, from any tool, to raw columns."""

import ast
import re
from itertools import compress, count

import numpy as np

from broadstreet.decoding.case_fields import CaseFields, find_revision
from broadstreet.decoding.raw_columns import RawColumns, unescape_texts
from broadstreet.files.column_aliases import LONG_TEXT_NAMES, normalize_name
from broadstreet.files.column_mapping import TableSchema
from broadstreet.files.point_columns import has_twitter_columns
from broadstreet.files.post_locations import LocationReader
from broadstreet.files.post_times import read_times
from broadstreet.files.rows import RowBatch, is_false, is_missing

POSTS = TableSchema(
    required=(("user", "time"), ("user", "date")),
    optional=(
        *("id", "timezone", "text", "sick", "lang", "retweet", "references", "edits"),
        *("lat", "lon", "x", "y", "point", "lat_lon", "accuracy_m"),
        *("box", "place", "place_id", "source", "links"),
        *("revision", "onset", "recovered", "syndrome"),
    ),
)
_FIRST_NUMBER = re.compile(r"[0-9]+")
_RETWEET_REFERENCE = re.compile(r"""type["']?[:=] ?["']?retweeted|^(retweet(ed)?|true)$""", re.I)
_EMPTY_OBJECTS = ("{}", "[]", "list()")
_R_ESCAPE = re.compile(r"<U\+((?!D[89A-F])[0-9A-F]{4}|000[1-9A-F][0-9A-F]{4})>")
_BYTES_PREFIXES = ("b'", 'b"')
_BYTES_LITERAL = re.compile(r"""b(['"])(?:(?!\1)[ -\[\]-~]|\\[\\'"nrt]|\\x[0-9a-f]{2})*+\1""")
_RTWEET_ID = re.compile(r"x[0-9]+")
_UNREPORTED_COLUMNS = ("time", "date", "timezone", "text", "point", "lat_lon", "x", "y")
_SAMPLE_ROWS = 100


class PostRowConverter:
    """Converts one file's batches, and reports which columns it reads."""

    def __init__(self) -> None:
        self._location_reader = LocationReader()

    def convert_rows(self, rows: RowBatch) -> RawColumns:
        """Return the raw columns of `rows`. Raises `UserError` if a point's order is unknown."""
        is_twitter = is_twitter_export(rows)
        times, time_keys = read_times(rows, is_twitter)
        case_fields = _read_case_fields(rows)  # before an edit gets its first version's id
        post_ids, users = _read_post_ids(rows), rows.read_raw_ids("user")
        if is_twitter and "status_id" in rows.source.column_names:
            post_ids, users = _strip_rtweet_prefix(post_ids), _strip_rtweet_prefix(users)
        raw_columns = RawColumns(
            post_ids,
            users,
            times,
            read_row_texts(rows),
            rows.read_flags("sick"),
            rows.read_nullable_texts("lang") if "lang" in rows.cells else None,
            retweets=find_retweets(rows),
            case_fields=case_fields,
            errors=rows.errors,
        )
        point_keys = self._location_reader.add_locations(rows, raw_columns, is_twitter)
        selected = {"time": time_keys, "text": _select_text_keys(rows), "point": point_keys}
        rows.report_columns(dict.fromkeys(_UNREPORTED_COLUMNS, ()) | selected)
        return raw_columns


def is_twitter_export(rows: RowBatch) -> bool:
    """Return whether `rows` are tweets, by the file's column names or the apps that sent them."""
    sources = rows.cells.get("source", ())[:_SAMPLE_ROWS]
    return has_twitter_columns(rows.source) or any("Twitter " in source for source in sources)


def read_row_texts(rows: RowBatch) -> list[str]:
    """Return the text of each of `rows`, with Twitter's escapes undone in an export of tweets."""
    keys = _select_text_keys(rows)
    texts = rows.read_texts(keys.pop() if keys else "text")
    for key in reversed(keys):
        texts = [
            long or text for long, text in zip(rows.read_nullable_texts(key), texts, strict=True)
        ]
    if any(text.startswith(_BYTES_PREFIXES) for text in texts[:_SAMPLE_ROWS]):
        texts = list(map(_decode_bytes_literal, texts))
    if not is_twitter_export(rows):
        return texts
    if {"author_id", "created_at"} <= rows.source.column_names.keys():  # twarc-csv escapes newlines
        texts = [text.replace("\\n", "\n") for text in texts]
    if "<U+" in "".join(texts):  # R on Windows writes characters outside its code page so
        texts = [_R_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text) for text in texts]
    return unescape_texts(texts)


def find_retweets(rows: RowBatch) -> list[int]:
    """Return the indexes of the retweets. A row whose cells are misaligned is rejected instead."""
    retweets: set[int] = set()
    for key in rows.list_source_keys("retweet"):
        if key == "retweet:isretweet":  # an unknown word is an error, and not a retweet's id
            retweets.update(compress(count(), rows.read_flags(key)))
        else:
            markers = enumerate(rows.cells[key])
            retweets.update(row for row, text in markers if text and _is_true_marker(text.strip()))
    for key in rows.list_source_keys("references"):
        references = enumerate(rows.cells[key])
        retweets.update(row for row, text in references if _RETWEET_REFERENCE.search(text))
    misaligned = {row for row, error in rows.errors.items() if error.reason == "bad_row"}
    return sorted(retweets - misaligned)


def _select_text_keys(rows: RowBatch) -> list[str]:
    """Return the keys of the long-text columns, followed by that of the best other text column."""
    keys = rows.list_source_keys("text")
    long_count = sum(normalize_name(rows.names.get(key, "")) in LONG_TEXT_NAMES for key in keys)
    return keys[: long_count + 1]


def _decode_bytes_literal(text: str) -> str:
    """Decode `text` if it is printed Python bytes, as scripts that call `encode` write."""
    if not _BYTES_LITERAL.fullmatch(text):
        return text
    literal: bytes = ast.literal_eval(text)
    return literal.decode(errors="replace")


def _read_case_fields(rows: RowBatch) -> dict[int, CaseFields]:
    """Return the case fields of the rows that have any, or that are edits."""
    if rows.cells.keys().isdisjoint(("revision", "onset", "recovered", "syndrome", "edits")):
        return {}
    revisions = np.nan_to_num(rows.read_numbers("revision")).tolist()
    if "edits" in rows.cells:
        for row, post_id in enumerate(rows.read_texts("id")):
            edit_ids = _FIRST_NUMBER.findall(edits := rows.cells["edits"][row])
            if edit_ids and "." not in edits:
                revisions[row] = revisions[row] or find_revision(post_id, edit_ids).revision
    onsets, syndromes = rows.read_nullable_texts("onset"), rows.read_nullable_texts("syndrome")
    columns = revisions, onsets, rows.read_flags("recovered"), syndromes
    all_fields = map(CaseFields, *columns, strict=True)
    return {row: fields for row, fields in enumerate(all_fields) if any(fields)}


def _read_post_ids(rows: RowBatch) -> list[str]:
    """Return the id of each post's first version, or "" if the id is rounded."""
    if "edits" in rows.cells:
        firsts = map(_FIRST_NUMBER.search, rows.cells["edits"])
        ids = zip(firsts, rows.cells["edits"], rows.read_texts("id"), strict=True)
        rows.cells["id"] = [m[0] if m and "." not in edits else post for m, edits, post in ids]
    scratch = rows.copy_without_errors()
    post_ids = scratch.read_raw_ids("id")
    for row in scratch.errors:
        post_ids[row] = ""
    if scratch.errors:
        rows.source.context.counts["rounded_id"] += len(scratch.errors)
    return post_ids


def _strip_rtweet_prefix(ids: list[str]) -> list[str]:
    """Remove the "x" that rtweet's `write_as_csv` puts before each id."""
    return [text[1:] if _RTWEET_ID.fullmatch(text) else text for text in ids]


def _is_true_marker(marker: str) -> bool:
    return not (is_missing(marker) or is_false(marker) or marker in _EMPTY_OBJECTS)
