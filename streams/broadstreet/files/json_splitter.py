"""Splitting JSON Lines, or a JSON document of any size, into records."""

import io
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import msgspec

from broadstreet.files.input_stream import HEAD_BYTES, InputStream, replace_invalid_utf8
from broadstreet.schema import limits
from broadstreet.schema.validation_errors import JSON_ERRORS, TOO_LARGE

_JSON_START = re.compile(rb'\s*(\{\s*("(?!")|\}|$)|\[\s*([\[{\]]|$)|"\{\\")')
_DOUBLE_ENCODED_START = b'"{\\"'
_DETECTION_LINES = 5
_SAMPLE_RECORDS = 50
_NEXT_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\\n]++|\\.?)*+["\n])*+([\[\]{}])?')
_SEPARATOR_BYTES = b" \t\n,"
# From the start of a GeoJSON collection to the bracket that opens its features.
_FEATURES_START = re.compile(
    rb'\s*\{\s*(?:(?:.{0,2000}"FeatureCollection"|"crs"|"bbox").{0,2000})?"features"\s*:\s*\[',
    re.DOTALL,
)
_MAX_FEATURES_OFFSET = 5000


class JsonRecords(NamedTuple):
    lines: Sequence[int]  # the number of each record's first line
    values: list[bytes]

    def get_sample(self) -> list[bytes]:
        """Return the first few values."""
        return self.values[:_SAMPLE_RECORDS]

    def select(self, indexes: Sequence[int]) -> JsonRecords:
        """Return the records at `indexes`."""
        return JsonRecords([self.lines[i] for i in indexes], [self.values[i] for i in indexes])


def is_json(source: InputStream) -> bool:
    """Return whether `source` holds JSON. Skips a first line too long for any other format."""
    if source.is_parquet:
        return False
    while not _find_json_lines(head := source.peek_head()):
        if head.find(b"\n", 0, HEAD_BYTES) >= 0 or len(head) <= HEAD_BYTES:
            return False
        source.skip_oversized_line(source.first_line_number)
    return True


def read_records(source: InputStream) -> Iterator[JsonRecords]:
    """Yield the JSON records of `source` in batches, unparsed."""
    while _is_document(head := source.peek_head()):
        if not (yield from _JsonSplitter(source).split_records()):
            return
    is_double_encoded = head.startswith(_DOUBLE_ENCODED_START)
    for numbers, lines, skipped_blank_count in source.read_lines():
        if skipped_blank_count:
            source.context.counts["keep_alive"] += skipped_blank_count
        yield JsonRecords(numbers, list(map(_decode_string, lines)) if is_double_encoded else lines)


def _decode_string(line: bytes) -> bytes:
    with suppress(*JSON_ERRORS):
        return msgspec.json.decode(line, type=str).encode()
    return line


def _find_json_lines(head: bytes) -> list[bytes]:
    """Return the first lines that start as JSON. A comment or a partial line may precede them."""
    lines = islice(io.BytesIO(head.lstrip()), _DETECTION_LINES)
    return list(filter(_JSON_START.match, map(bytes.rstrip, lines)))


def _is_document(head: bytes) -> bool:
    """Return whether records may share a line or span several."""
    first, second, *_ = [*_find_json_lines(head), b"", b""]
    if first.lstrip().startswith(b"[") or first.endswith((b"[", b"{", b"},")):
        return True
    if _FEATURES_START.match(head, 0, _MAX_FEATURES_OFFSET) and b'"Feature' in head:
        return True
    try:
        msgspec.json.decode(first, type=msgspec.Raw)
    except JSON_ERRORS as error:
        continues = first.endswith(b",") and not second.startswith(b"{")
        return continues or "trailing char" in str(error) or len(first) > HEAD_BYTES
    return False


class _JsonSplitter:
    """Finds the objects at the top of a document, or in its outer lists, by counting brackets.

    Nothing is parsed here, so an invalid value rejects only its own object. The features of a
    GeoJSON collection count as an outer list.
    """

    def __init__(self, source: InputStream) -> None:
        self._source = source
        self._pending = b""  # from the start of the incomplete record
        self._line_number = source.first_line_number  # of the start of `_pending`
        self._scanned_length = 0
        self._depth = 0
        self._is_in_features = False
        self._is_after_features = False

    def split_records(self) -> Generator[JsonRecords, None, bool]:
        """Yield batches of records. Returns whether text remains, after an oversized line."""
        source = self._source
        for text in source.read_text_chunks():
            is_in_string = self._scanned_length < len(self._pending)
            self._pending += text
            # An open string is scanned again from its start, so wait until it can end.
            can_progress = not is_in_string or b'"' in text or b"\n" in text
            if can_progress and (records := self._take_records()).values:
                yield records
            if len(self._pending) > limits.MAX_RECORD_BYTES:
                return self._reject_oversized_record()
        if self._depth or source.is_truncated:
            source.reject_rest(self._line_number)
        elif self._pending.strip(_SEPARATOR_BYTES):
            yield JsonRecords([self._line_number], [replace_invalid_utf8(self._pending)])
        return False

    def _reject_oversized_record(self) -> bool:
        source = self._source
        if b"\n" in self._pending[: limits.MAX_RECORD_BYTES].strip():
            detail = f"{TOO_LARGE.detail}, and nothing from here on can be read"
            source.context.add_reject(source.path, self._line_number, TOO_LARGE.reason, detail)
            return False
        source.push_back(self._pending[limits.MAX_RECORD_BYTES :])
        source.skip_oversized_line(self._line_number)
        return True

    def _take_records(self) -> JsonRecords:
        text, start, depth = self._pending, 0, self._depth
        records = JsonRecords(line_numbers := list[int](), [])
        if not depth and text.isspace():
            self._line_number += text.count(b"\n")
            self._pending, self._scanned_length = b"", 0
            return records
        for match in _NEXT_BRACKET.finditer(text, self._scanned_length):
            bracket, end = match[1], match.end()
            if bracket is None:
                self._scanned_length = end
                break
            if depth == 1 and bracket == b"[" and self._opens_features(text, start, end):
                depth, record = 0, b""
            elif depth:
                depth += 1 if bracket in b"[{" else -1
                if depth:
                    continue
                record = b"" if self._is_after_features else text[start:end]
                self._is_after_features = False
            else:
                record = text[start : end - 1]  # text between records is rejected as one
                depth = int(bracket == b"{")
                end -= depth
                if bracket == b"]" and self._is_in_features:
                    depth, self._is_in_features, self._is_after_features = 1, False, True
            if record.strip(_SEPARATOR_BYTES):
                indent = len(record) - len(record.lstrip())
                line_numbers.append(self._line_number + record.count(b"\n", 0, indent))
                records.values.append(replace_invalid_utf8(record))
            self._line_number += text.count(b"\n", start, end)
            start = end
        self._pending, self._depth = text[start:], depth
        self._scanned_length -= start
        return records

    def _opens_features(self, text: bytes, start: int, end: int) -> bool:
        if self._is_in_features or end - start > _MAX_FEATURES_OFFSET:
            return False
        if text.find(b'"features"', start, end) >= 0 and _FEATURES_START.fullmatch(
            text, start, end
        ):
            self._is_in_features = True
        return self._is_in_features
