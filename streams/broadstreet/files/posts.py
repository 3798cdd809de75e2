"""Reading posts and notices from a file of any format."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from broadstreet.decoding.decoder import Decoder
from broadstreet.files.date_parser import DateParser
from broadstreet.files.decoder_factory import create_decoder
from broadstreet.files.input_stream import InputStream
from broadstreet.files.json_posts import JsonPostReader
from broadstreet.files.json_splitter import is_json
from broadstreet.files.point_columns import report_unread_point_columns
from broadstreet.files.post_rows import POSTS, PostRowConverter
from broadstreet.files.read_context import ReadContext
from broadstreet.files.rows import RowBatch
from broadstreet.files.tables import read_table
from broadstreet.privacy.withdrawal_notices import FileScrubDater
from broadstreet.schema.records import DecodedBatch
from broadstreet.settings import Settings


def read_posts(path: Path, context: ReadContext, settings: Settings) -> Iterator[DecodedBatch]:
    """Yield the batches of the file `path` in order, decoded as the tweets topic is.

    Their rejects and counts are added to `context`. Raises `UserError` if the file is missing,
    lacks a column, or has dates or points whose order is unknown.
    """
    source, scrub_dater = InputStream(path, context), FileScrubDater()
    has_position = False
    for lines, decoded in _decode_batches(source, create_decoder(settings, DateParser(source))):
        for record, reason, detail in sorted(decoded.rejects):
            context.add_reject(path, lines[record], reason, detail)
        context.counts.update(decoded.counts)
        context.used_count += len(decoded.posts) + len(decoded.notices)
        scrub_dater.date_batch(decoded)
        has_position |= bool(decoded.posts.refusal.any() or decoded.posts.visit.any())
        yield decoded
    if not has_position:
        report_unread_point_columns(source)


def _decode_batches(
    source: InputStream, decoder: Decoder
) -> Iterator[tuple[Sequence[int], DecodedBatch]]:
    """Yield the line number of each record in a batch, and the decoded records."""
    converter = PostRowConverter()

    def decode_rows(rows: RowBatch) -> DecodedBatch:
        return decoder.decode_table(converter.convert_rows(rows), np.arange(len(rows)))

    if is_json(source):
        return JsonPostReader(source, decoder, decode_rows).read_batches()
    return ((rows.lines, decode_rows(rows)) for rows in read_table(source, POSTS))
