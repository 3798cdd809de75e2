"""Decoding JSON posts: as the tweets topic does, or as table rows if they need column aliases."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any

import msgspec
import numpy as np

from broadstreet.decoding.decoder import Decoder
from broadstreet.decoding.format_detection import detect_formats, is_blank, sanitize_record
from broadstreet.decoding.formats import twitter_v2
from broadstreet.decoding.formats.plain import BasicPost, Plain
from broadstreet.decoding.raw_columns import AnyObject, RecordFormat
from broadstreet.files.column_aliases import COLUMN_ALIASES, normalize_name
from broadstreet.files.column_mapping import NO_COLUMN
from broadstreet.files.input_stream import InputStream
from broadstreet.files.json_rows import expand_pages, find_notices, list_keys, read_objects
from broadstreet.files.json_splitter import JsonRecords, read_records
from broadstreet.files.post_rows import POSTS
from broadstreet.files.rows import RowBatch
from broadstreet.schema import limits
from broadstreet.schema.records import DecodedBatch, Posts, Reject
from broadstreet.schema.validation_errors import JSON_ERRORS, ValidationError, map_catching

_FLAT_FORMATS = (Plain, twitter_v2.Flattened)  # which a table saved as JSON may resemble
_ALIASED_COLUMNS = ("text", "sick", "onset", "timezone", "retweet")
_ALIASES = frozenset(alias for column in _ALIASED_COLUMNS for alias in COLUMN_ALIASES[column])
_DEGREE_ALIASES = frozenset(COLUMN_ALIASES["lat"] + COLUMN_ALIASES["lon"] + COLUMN_ALIASES["x"])
_POINT_ALIASES = frozenset(COLUMN_ALIASES["point"])
_DIGIT = re.compile(rb"[0-9]")
_FIELD_NAME = re.compile(r'[^"\\\x00-\x1f]+')  # msgspec accepts no other
_MAX_IGNORED_KEYS = 200
_MAX_CACHED_KEY_SETS = 1000

_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode

_AnyValue = str | float | bool | AnyObject | list[msgspec.Raw] | None  # cheaper than `Raw`
_PlaceName = Annotated[str, msgspec.Meta(pattern=r"^[^0-9]*$")] | None
type _Part = tuple[Sequence[int], DecodedBatch]
"""Some records' indexes in their batch, and those records decoded."""

_RARE_FIELDS = frozenset(Plain.__struct_fields__).difference(BasicPost.__struct_fields__)


class JsonPostReader:
    """Reads one JSON file of posts.

    The topic's formats skip the keys that they do not know, and one of those may hold a point. So
    a flat format is decoded with unknown keys forbidden, which finds every such record in the same
    pass. A key that proves to be no alias is allowed from the next batch on.
    """

    def __init__(
        self, source: InputStream, decoder: Decoder, decode_rows: Callable[[RowBatch], DecodedBatch]
    ) -> None:
        self._source, self._decoder, self._decode_rows = source, decoder, decode_rows
        self._formats: set[type[RecordFormat]] = set()
        self._is_table = False
        self._has_rare_fields = False
        self._ignored_keys: set[str] = set()
        self._mapped_keys = {
            normalize_name(key)
            for column, name in source.context.columns.items()
            if column in POSTS.columns
            for key in (name, name.partition(".")[0])
        }
        self._get_unread_keys = lru_cache(_MAX_CACHED_KEY_SETS)(self._find_unread_keys)

    def read_batches(self) -> Iterator[tuple[Sequence[int], DecodedBatch]]:
        """Yield the line number of each record in a batch, and the decoded records."""
        for records in read_records(self._source):
            if not records.values:
                continue
            if self._formats <= {Plain}:
                pages = expand_pages(records)
                if pages is not records and detect_formats(records.values[:1]) <= {Plain}:
                    records = pages
            if not (self._is_table or self._formats):
                self._detect_layout(records.get_sample())
            yield records.lines, self._decode_batch(records)

    def _detect_layout(self, sample: list[bytes]) -> None:
        """Set the formats of the records `sample`, and whether they are all rows of a table."""
        self._formats, mapping = detect_formats(sample), self._source.context.columns
        if self._formats and not mapping:
            return
        keys = list_keys(sample)
        self._source.context.match_column_names(keys)
        indexes = POSTS.find_columns(keys, mapping)
        is_mapped = NO_COLUMN in mapping.values() or any(
            normalize_name(keys[indexes[column]]) == normalize_name(mapping[column])
            for column in mapping.keys() & indexes.keys()
        )
        self._is_table = POSTS.has_required(indexes) and (is_mapped or not self._formats)

    def _decode_batch(self, records: JsonRecords) -> DecodedBatch:
        values, parts = records.values, list[_Part]()
        formats = self._formats or {Plain}  # a file may start with many notices
        flat_format = next((each for each in _FLAT_FORMATS if each in formats), None)
        if self._is_table:
            others = sorted({*find_notices(values), *_find_blanks(values)})
            rows = np.delete(np.arange(len(values)), others).tolist()
        elif flat_format:
            part, failures = self._decode_known_keys(values, flat_format)
            parts.append(part)
            rows = [index for index in failures if self._needs_aliases(values[index])]
            others = sorted({*failures}.difference(rows))
        else:
            return self._decode_as_topic(values)
        if rows:
            [batch] = read_objects(self._source, [records.select(rows)], POSTS)
            parts.append((rows, self._decode_rows(batch)))
        if others:
            parts.append((others, self._decode_as_topic(records.select(others).values)))
        return _merge_parts(parts)

    def _decode_as_topic(self, values: list[bytes]) -> DecodedBatch:
        decoded = self._decoder.decode_tweets(values)
        decoded.rejects = list(map(_suggest_column_option, decoded.rejects))
        return decoded

    def _decode_known_keys(
        self, values: list[bytes], flat_format: type[RecordFormat]
    ) -> tuple[_Part, list[int]]:
        """Decode the `values` that have only known keys. Also returns the others' indexes."""
        if len(values[0]) > limits.MAX_RECORD_BYTES:  # only the first can span chunks
            values = [b"", *values[1:]]
        else:
            self._needs_aliases(values[0])  # learns the keys that most records have
        if flat_format is Plain and not self._has_rare_fields:
            flat_format = BasicPost
        decode = _create_strict_decoder(flat_format, frozenset(self._ignored_keys))
        posts, failures = map_catching(decode, values, JSON_ERRORS)
        indexes: Any = np.arange(len(values))
        if failures:
            indexes = np.delete(indexes, list(failures))
        decoded = self._decoder.decode_table(flat_format.to_columns(posts), np.arange(len(posts)))
        return (indexes, decoded), list(failures)

    def _needs_aliases(self, value: bytes) -> bool:
        """Return whether the record `value` has a column that its format would skip."""
        try:
            members = _decode_members(sanitize_record(value))
        except (*JSON_ERRORS, ValidationError):
            return False
        if not _is_flat_post(members):
            return False
        self._has_rare_fields |= not _RARE_FIELDS.isdisjoint(members)
        column_keys, point_keys, other_keys = self._get_unread_keys(tuple(members))
        is_row = bool(column_keys) or any(_DIGIT.search(members[key]) for key in point_keys)
        new_keys = {*point_keys, *other_keys} - self._ignored_keys
        if new_keys and len(self._ignored_keys) + len(new_keys) <= _MAX_IGNORED_KEYS:
            self._ignored_keys |= new_keys
            self._source.add_column_names(list_keys([value]))
        return is_row

    def _find_unread_keys(self, keys: tuple[str, ...]) -> tuple[list[str], list[str], list[str]]:
        """Return the `keys` that the format skips: columns, possible points, and non-aliases."""
        fields = (Plain if "user" in keys else twitter_v2.Flattened).__struct_fields__
        names = {key: normalize_name(key) for key in keys if key not in fields}
        if not names or "untrusted" in keys:  # a table has no column for a refusal
            return [], [], []
        indexes = POSTS.find_columns(keys, {})
        used = {keys[indexes[column]] for column in _ALIASED_COLUMNS if column in indexes}
        column_keys, point_keys, other_keys = [], [], []
        for key, name in names.items():
            if key in used or name in self._mapped_keys or name in _DEGREE_ALIASES:
                column_keys.append(key)
            elif name in _POINT_ALIASES:
                point_keys.append(key)
            elif name not in _ALIASES:
                other_keys.append(key)
        return column_keys, point_keys, other_keys


@lru_cache(64)
def _create_strict_decoder(
    flat_format: type[RecordFormat], ignored_keys: frozenset[str]
) -> Callable[[bytes], Any]:
    """Return a decoder for `flat_format` that fails on any other key, except `ignored_keys`.

    Among those, an alias of `point` may hold only text with no digit.
    """
    keys = filter(
        _FIELD_NAME.fullmatch, ignored_keys - _RARE_FIELDS - {*flat_format.__struct_fields__}
    )
    fields = [
        (
            f"ignored_{number}",
            _PlaceName if normalize_name(key) in _POINT_ALIASES else _AnyValue,
            msgspec.field(default=None, name=key),
        )
        for number, key in enumerate(keys)
    ]
    record_type = msgspec.defstruct(
        flat_format.__name__, fields, bases=(flat_format,), kw_only=True, forbid_unknown_fields=True
    )
    return msgspec.json.Decoder(record_type, strict=False).decode


def _is_flat_post(members: dict[str, msgspec.Raw]) -> bool:
    if "user" not in members:
        return "author_id" in members
    has_tweet_time = "created_at" in members or "date" in members
    return "time" in members and not (has_tweet_time and bytes(members["user"]).startswith(b"{"))


def _find_blanks(values: list[bytes]) -> Iterator[int]:
    return (index for index, value in enumerate(values) if is_blank(value))


def _merge_parts(parts: list[_Part]) -> DecodedBatch:
    """Merge `parts`, which together cover a batch and of which at most one has notices."""
    if len(parts) == 1:
        return parts[0][1]
    merged, posts = DecodedBatch(Posts.empty()), []
    for indexes, part in parts:
        if len(part.posts):
            posts.append(replace(part.posts, record=np.asarray(indexes)[part.posts.record]))
        merged.notices += part.notices
        merged.scrub_records += (indexes[record] for record in part.scrub_records)
        merged.rejects += (each._replace(record=int(indexes[each.record])) for each in part.rejects)
        merged.counts.update(part.counts)
    if posts:
        merged.posts = Posts.merge(posts)
    return merged


def _suggest_column_option(reject: Reject) -> Reject:
    if reject.reason != "unknown_shape":
        return reject
    remedy = "name other fields with --column, as in user=author.handle or time=record.date"
    return reject._replace(detail=f"{reject.detail}; {remedy}")
