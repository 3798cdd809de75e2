"""Reading a file or a pipe, compressed or not, as chunks of UTF-8 and as whole lines."""

import codecs
import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from broadstreet.core.errors import UserError
from broadstreet.files.column_mapping import format_names
from broadstreet.files.read_context import STDIN, ReadContext, get_display_name
from broadstreet.files.signatures import MAGIC_BYTES, describe_unsupported_format, open_decompressed
from broadstreet.schema import limits
from broadstreet.schema.validation_errors import TOO_LARGE

HEAD_BYTES = 1 << 23

_CHUNK_BYTES = 1 << 20
_PARQUET_MAGIC = b"PAR1"
_UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# A whole object, or else two lines: a pipe may start in the middle of one.
_SUFFICIENT_HEAD = re.compile(rb"\s*+(?:\{.*\}[ \t]*\n|.*\n\s*+.*\n)")
_NON_BLANK = re.compile(rb"\S")
_SAMPLE_STRIDE = 1021
_MIN_SAMPLE_LENGTH = 16


class LineBatch(NamedTuple):
    numbers: Sequence[int]
    lines: list[bytes]  # valid UTF-8, with their line ends
    skipped_blank_count: int = 0


class InputStream:
    """One pass over a file. Raises `UserError` if it cannot be read."""

    def __init__(self, path: Path, context: ReadContext) -> None:
        self.path, self.context, self.name = path, context, get_display_name(path)
        self.is_truncated = False
        self.ends_mid_line = False  # set when a last line with no line end is yielded
        self.first_line_number = 1  # of the text that has not been consumed
        self.column_names: dict[str, None] = {}
        self.get_sample_rows: Callable[[], Iterable[list[str]]] = list
        """Returns the first rows of a delimited file, with every column."""
        self._has_reported_columns = False
        self._decompression_error = ""
        chunks = self._read_chunks()
        first_chunk = next(chunks, b"")
        if description := describe_unsupported_format(first_chunk):
            raise UserError(f"{self.name} is {description}")
        if first_chunk.startswith(_UTF16_BOMS) and context.encoding == "utf-8-sig":
            raise UserError(f"{self.name} is in UTF-16; add --encoding utf-16")
        self.is_parquet = first_chunk.startswith(_PARQUET_MAGIC)
        self.chunks = chain([first_chunk], chunks)
        self._text_chunks = _translate_line_ends(self._transcode_chunks())

    def peek_head(self) -> bytes:
        """Return enough text to detect the format. Only leading blank lines are consumed."""
        head = b""
        for chunk in self._text_chunks:
            head += chunk
            if head[:1].isspace():
                start = head.rfind(b"\n", 0, len(head) - len(head.lstrip())) + 1
                self.first_line_number += head.count(b"\n", 0, start)
                head = head[start:]
            if _SUFFICIENT_HEAD.match(head) or len(head) > HEAD_BYTES:
                break
        self.push_back(head)
        return head

    def read_text_chunks(self) -> Iterator[bytes]:
        """Return the remaining text as UTF-8. A chunk may need `replace_invalid_utf8`."""
        return self._text_chunks

    def skip_oversized_line(self, line_number: int) -> None:
        """Reject line `line_number` as too large, and consume the text up to the next line end."""
        self.context.add_reject(self.path, line_number, *TOO_LARGE)
        self.first_line_number = line_number + 1
        for chunk in self._text_chunks:
            if b"\n" in chunk:
                self.push_back(chunk.partition(b"\n")[2])
                return

    def push_back(self, chunk: bytes) -> None:
        """Put `chunk` before the remaining text."""
        self._text_chunks = chain([chunk], self._text_chunks)

    def read_lines(self) -> Iterator[LineBatch]:
        """Yield batches of lines. A line past the size limit is truncated, but stays past it."""
        number, partial_line = self.first_line_number, bytearray()
        for chunk in self._text_chunks:
            if end := chunk.rfind(b"\n") + 1:
                batch = _split_lines(b"".join((partial_line, memoryview(chunk)[:end])), number)
                yield batch
                number += len(batch.lines) + batch.skipped_blank_count
                partial_line = bytearray(chunk[end:])
            elif len(partial_line) <= limits.MAX_RECORD_BYTES:
                partial_line += chunk
        if self.is_truncated:
            self.reject_rest(number)
        elif partial_line:
            self.ends_mid_line = True
            yield LineBatch([number], [replace_invalid_utf8(bytes(partial_line))])

    def reject_rest(self, line_number: int) -> None:
        """Reject everything from line `line_number` on as truncated."""
        cause = f" ({self._decompression_error})" if self._decompression_error else ""
        detail = f"the file is cut off or damaged{cause}, and nothing from here on can be read"
        self.context.add_reject(self.path, line_number, "cut_off", detail)

    def add_column_names(self, names: Sequence[str]) -> None:
        """Record that the file has columns called `names`."""
        self.column_names |= dict.fromkeys(names)
        self.context.match_column_names(names)

    def report_columns(self, name_by_column: Mapping[str, Sequence[str]]) -> None:
        """Tell the user, once, which of the file's columns are read as each of ours."""
        if not self._has_reported_columns:
            self._has_reported_columns = True
            pairs = (
                f"{column} from {format_names(names)}" for column, names in name_by_column.items()
            )
            self.add_note(f"reading {'; '.join(pairs)}")

    def add_note(self, note: str) -> None:
        """Tell the user `note` about this file, unless an earlier file had the same."""
        if note not in self.context.notes:
            self.context.notes.add(note)
            self.context.on_note(f"{self.name}: {note}")

    def _transcode_chunks(self) -> Iterator[bytes]:
        if self.context.encoding == "utf-8-sig":
            yield next(self.chunks).removeprefix(codecs.BOM_UTF8)
            yield from self.chunks
            return
        try:
            for text in codecs.iterdecode(self.chunks, self.context.encoding, "replace"):
                yield text.encode(errors="replace")
        except UnicodeError as error:
            raise UserError(f"{self.name} is not in {self.context.encoding}: {error}") from None

    def _read_chunks(self) -> Iterator[bytes]:
        try:
            stdin: Any = nullcontext(sys.stdin.buffer) if self.path == STDIN else None
            with stdin or self.path.open("rb") as file:
                stream = open_decompressed(file, file.peek(MAGIC_BYTES))
                read_bytes = 0
                while chunk := self._read_chunk(stream):
                    position = file.tell() if file.seekable() else read_bytes + len(chunk)
                    self.context.on_progress(position - read_bytes)
                    read_bytes = position
                    yield chunk
        except OSError as error:
            raise UserError(f"cannot read {self.name}: {error.strerror or error}") from None

    def _read_chunk(self, stream: Any) -> bytes:
        blocks, size = [], 0
        try:
            while not self.is_truncated and size < _CHUNK_BYTES:
                blocks.append(stream.read1(_CHUNK_BYTES))
                size += len(blocks[-1])
                if self.context.live or not blocks[-1]:
                    break
        except Exception as error:  # each decompressor has its own exception types
            if getattr(error, "errno", None):
                raise
            self.is_truncated, self._decompression_error = True, str(error)
        return b"".join(blocks)


def replace_invalid_utf8(content: bytes) -> bytes:
    """Return `content` with U+FFFD for each invalid byte."""
    if content.isascii() or "\ufffd" not in (text := content.decode(errors="replace")):
        return content
    return text.encode()


def _translate_line_ends(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield `chunks` with each CRLF and CR as LF."""
    follows_cr = False
    for chunk in chunks:
        text = chunk.removeprefix(b"\n") if follows_cr else chunk
        follows_cr = chunk.endswith(b"\r")
        yield text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _split_lines(text: bytes, first_number: int) -> LineBatch:
    """Split the whole lines `text`. If it is almost all white space, only count the blank ones."""
    text = replace_invalid_utf8(text)
    sample = text[::_SAMPLE_STRIDE]
    visible_count = len(sample.translate(None, b" \t\n\r\v\f"))
    if len(sample) < _MIN_SAMPLE_LENGTH or 10 * visible_count > len(sample):
        lines = io.BytesIO(text).readlines()  # several times faster than `split`
        return LineBatch(range(first_number, first_number + len(lines)), lines)
    numbers, lines = list[int](), []
    number, end = first_number, 0
    while not text.isspace() and (match := _NON_BLANK.search(text, end)):
        start = text.rfind(b"\n", 0, match.start()) + 1
        numbers.append(number + text.count(b"\n", end, start))
        number, end = numbers[-1] + 1, text.find(b"\n", start) + 1
        lines.append(text[start:end])
    return LineBatch(numbers, lines, text.count(b"\n") - len(lines))
