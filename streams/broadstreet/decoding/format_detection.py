"""Detecting the format of each record, and decoding it in that format."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw, Struct

from broadstreet.decoding.formats import gnip, snscrape, twitter_v1, twitter_v2
from broadstreet.decoding.formats.plain import BasicPost, Plain
from broadstreet.decoding.normalization import normalize_record
from broadstreet.decoding.notices import get_control_message_name, read_notice
from broadstreet.decoding.raw_columns import AnyObject, RecordFormat
from broadstreet.schema import limits
from broadstreet.schema.records import DecodedBatch, Posts, Reject
from broadstreet.schema.validation_errors import (
    JSON_ERRORS,
    TOO_LARGE,
    ValidationError,
    map_catching,
    to_row_error,
)
from broadstreet_models.arrays import Ints

RecordValue = bytes | str | None
PostsByFormat = defaultdict[type[RecordFormat], list[tuple[int, Any]]]
"""Decoded records by format, each with its index in the batch."""

_Scalar = str | int | float | bool | None
_Anything = AnyObject | list[Raw] | _Scalar
_ERRORS = (*JSON_ERRORS, ValidationError)
_ESCAPE = re.compile(
    rb"\\(?:ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2})|.)", re.IGNORECASE
)
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN')
_get_page_fields = attrgetter("data", "statuses", "results", "tweets", "posts")
_UNKNOWN_FORMAT = "not a post with `user` and `time`, a tweet or a notice"


class _Data(Struct, gc=False):
    id: _Anything = None


class _Discriminator(Struct, gc=False):
    """The fields that distinguish formats. Any JSON object decodes to this."""

    user: _Anything = None
    time: _Anything = None
    created_at: _Anything = None
    date: _Anything = None
    author_id: _Anything = None
    data: _Data | list[Raw] | _Scalar = None
    includes: Raw = Raw(b"null")
    actor: _Anything = None
    posted_time: _Anything = msgspec.field(default=None, name="postedTime")
    verb: _Anything = None
    from_user_id: _Anything = None
    statuses: _Anything = None
    results: _Anything = None
    tweets: _Anything = None
    posts: _Anything = None


_decode_discriminator = msgspec.json.Decoder(_Discriminator | list[Raw] | _Scalar).decode


class FormatDetector:
    """Tries the previous batch's commonest format first, as a topic mostly carries one.

    Each record is parsed separately, so a malformed one cannot affect the others.
    """

    def __init__(self, preferred_format: type[RecordFormat] = BasicPost) -> None:
        self.preferred_format = preferred_format

    def group_by_format(
        self, chunks: Iterable[Sequence[RecordValue]], decoded: DecodedBatch
    ) -> Iterator[tuple[type[RecordFormat], Ints, list[Any]]]:
        """Yield each format in `chunks` with its record indexes and posts.

        Notices, counts and rejects are added to `decoded`.
        """
        preferred, matched, unmatched = self.preferred_format, list[Any](), list[int]()
        posts_by_format: PostsByFormat = defaultdict(list)
        for values in chunks:
            start = len(matched) + len(unmatched)
            chunk_matched, failures = map_catching(
                get_decoder(preferred), _replace_oversized_records(values), _ERRORS
            )
            matched += chunk_matched
            for index in failures:
                unmatched.append(start + index)
                _decode_record(start + index, values[index], posts_by_format, decoded)
        records = np.arange(len(matched) + len(unmatched))
        if matched:
            yield preferred, np.delete(records, unmatched) if unmatched else records, matched
        max_count = len(matched)
        for record_format, pairs in posts_by_format.items():
            count = len(pairs) + len(matched) * issubclass(record_format, preferred)
            if count > max_count:
                self.preferred_format, max_count = record_format, count
            records = np.array([record for record, _ in pairs])
            yield record_format, records, [post for _, post in pairs]


def detect_formats(values: Sequence[RecordValue]) -> set[type[RecordFormat]]:
    """Return the formats of the posts among the records `values`."""
    return {
        record_format
        for record_format, _, _ in FormatDetector(Plain).group_by_format(
            [values], DecodedBatch(Posts.empty())
        )
    }


def _decode_record(
    record: int, value: RecordValue, posts_by_format: PostsByFormat, decoded: DecodedBatch
) -> None:
    if is_blank(value):
        decoded.counts["keep_alive"] += 1
        return
    try:
        content = sanitize_record(value)
        fields = _decode_discriminator(content)
        if _detect_format(fields) is None and (page := _get_page(fields)) is not None:
            _decode_page(record, page, fields, posts_by_format, decoded)
        else:
            _add_with_retry(record, content, fields, posts_by_format, decoded)
    except _ERRORS as error:
        decoded.rejects.append(Reject(record, *to_row_error(error)))


def _add_post(
    record: int,
    value: bytes | Raw,
    fields: object,
    posts_by_format: PostsByFormat,
    decoded: DecodedBatch,
) -> Any:
    """Decode `value` and add it to `posts_by_format` or `decoded`. Returns the post, if any."""
    if (record_format := _detect_format(fields)) is None:
        return _decode_non_post(record, value, decoded)
    post = get_decoder(record_format)(value)
    posts_by_format[record_format].append((record, post))
    return post


def _add_with_retry(
    record: int,
    value: bytes | Raw,
    fields: object,
    posts_by_format: PostsByFormat,
    decoded: DecodedBatch,
) -> Any:
    """Call `_add_post`, and after a type error call it again with `value` normalized."""
    try:
        return _add_post(record, value, fields, posts_by_format, decoded)
    except msgspec.ValidationError:
        if normalized := normalize_record(value):
            with suppress(*_ERRORS):
                return _add_post(
                    record, normalized, _decode_discriminator(normalized), posts_by_format, decoded
                )
        raise


def _decode_includes(fields: object) -> twitter_v2.Includes | None:
    if not isinstance(fields, _Discriminator):
        return None
    decode: Callable[[Any], twitter_v2.Includes | None] = get_decoder(twitter_v2.Includes | None)
    try:
        return decode(fields.includes)
    except msgspec.ValidationError:
        return decode(normalize_record(fields.includes) or fields.includes)


@cache
def get_decoder(record_type: Any) -> Callable[[Any], Any]:
    """Return a JSON decoder for `record_type` that reads `"40.7"` as a number and 1 as true."""
    return msgspec.json.Decoder(record_type, strict=False).decode


def is_blank(value: RecordValue) -> bool:
    """Return whether `value` is absent, empty or white space."""
    return not value or value.isspace()


def sanitize_record(value: RecordValue) -> bytes:
    """Return `value` as bytes, with lone surrogates as U+FFFD and Python's NaN as null.

    Raises `ValidationError` if it is over the size limit.
    """
    content = value.encode(errors="replace") if isinstance(value, str) else value or b""
    if len(content) > limits.MAX_RECORD_BYTES:
        raise ValidationError(*TOO_LARGE)
    # `in` takes twice as long for bytes, as it first tries its operand as an integer.
    if content.find(b"\\ud") >= 0 or content.find(b"\\uD") >= 0:
        content = _ESCAPE.sub(lambda escape: b"\\ufffd" if escape[1] else escape[0], content)
    if content.find(b"NaN") >= 0:
        content = _STRING_OR_NAN.sub(lambda token: token[1] or b"null", content)
    return content


def _replace_oversized_records(values: Sequence[Any]) -> Sequence[Any]:
    """Return `values` with each one that is over the size limit replaced by an empty one."""
    try:
        if sum(map(len, values)) <= limits.MAX_RECORD_BYTES:
            return values
    except TypeError:
        pass
    return [value if value and len(value) <= limits.MAX_RECORD_BYTES else b"" for value in values]


def _detect_format(fields: object) -> type[RecordFormat] | None:
    if not isinstance(fields, _Discriminator):
        return None
    if isinstance(fields.user, AnyObject):
        if fields.created_at is not None:
            return twitter_v1.Tweet
        return Plain if fields.date is None else snscrape.Tweet
    if fields.user is not None:
        return Plain
    if fields.author_id is not None:
        return twitter_v2.Flattened
    if fields.data is not None:
        return (
            twitter_v2.Streamed
            if isinstance(fields.data, _Data) and fields.data.id is not None
            else None
        )
    if fields.actor is not None:
        is_post = fields.posted_time is not None and fields.verb in (None, "post", "share")
        return gnip.Activity if is_post else None
    return None if fields.from_user_id is None else twitter_v1.SearchResult


def _get_page(fields: object) -> list[Raw] | None:
    lists = _get_page_fields(fields) if isinstance(fields, _Discriminator) else (fields,)
    page = next((posts for posts in lists if isinstance(posts, list)), None)
    if page and len(page) > limits.MAX_PAGE_POSTS:
        raise ValidationError(
            "too_large", f"a page may hold at most {limits.MAX_PAGE_POSTS:,} posts"
        )
    return page


def _decode_page(
    record: int, page: list[Raw], fields: Any, posts_by_format: PostsByFormat, decoded: DecodedBatch
) -> None:
    """Decode the posts of `page` separately, so that an invalid one rejects only itself."""
    if not page:
        decoded.counts["empty_page"] += 1
    includes = _decode_includes(fields)
    places = includes.get_bounds() if includes else {}
    for item in page:
        try:
            post = _add_with_retry(
                record, item, _decode_discriminator(item), posts_by_format, decoded
            )
        except _ERRORS as error:
            decoded.rejects.append(Reject(record, *to_row_error(error)))
        else:
            if isinstance(post, twitter_v2.Tweet):
                post.attach_place(places)


def _decode_non_post(record_index: int, value: bytes | Raw, decoded: DecodedBatch) -> None:
    record = msgspec.json.decode(value)
    if not isinstance(record, dict):
        raise ValidationError("unknown_shape", _UNKNOWN_FORMAT)
    if notice := read_notice(record):
        decoded.notices.append(notice)
        if notice.kind == "scrub_geo":
            decoded.scrub_records.append(record_index)
    elif "time" in record or "text" in record:
        raise ValidationError("bad_id", "`user`, or a tweet's `author_id`, is missing or empty")
    elif name := get_control_message_name(record):
        decoded.counts[name] += 1
    else:
        raise ValidationError("unknown_shape", _UNKNOWN_FORMAT)
