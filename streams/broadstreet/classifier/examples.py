"""Reads a file's rows, and notes those that the classifier does not apply to."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from broadstreet.core.errors import UserError
from broadstreet.files.read_context import ReadContext, format_counts
from broadstreet.files.text_rows import read_texts

REJECTED, OTHER_LANGUAGE, RETWEET = "rejected", "other_language", "retweet"


class Row(NamedTuple):
    line: int
    id: str
    user: str
    time: str
    text: str
    label: int  # 1, 0, or -1 for none
    note: str | None


def read_rows(path: Path, context: ReadContext, *, labels: bool) -> Iterator[list[Row]]:
    for batch in read_texts(path, context, labels=labels):
        flags = batch.usable.tolist(), batch.english.tolist(), batch.retweet.tolist()
        notes = map(_get_note, *flags, strict=True)
        columns = (
            batch.line,
            batch.id,
            batch.user,
            batch.time,
            batch.text,
            batch.label.tolist(),
            notes,
        )
        yield list(map(Row, *columns, strict=True))


def read_examples(paths: Iterable[Path], context: ReadContext, *, labels: bool) -> Iterator[Row]:
    """Yield the rows of `paths` that can be trained or evaluated on. Count others in `context`."""
    for path in paths:
        for rows in read_rows(path, context, labels=labels):
            for row in rows:
                note = row.note or ("unlabelled" if labels and row.label < 0 else None)
                if note is None:
                    yield row
                elif note != REJECTED:
                    context.counts[note] += 1


def build_no_examples_error(context: ReadContext) -> UserError:
    context.require_rows()
    return UserError(
        f"no post has a label to use ({format_counts(context.counts)}); put true or false in a "
        "column `sick` or `label`, or name another with --column label=NAME"
    )


def _get_note(usable: bool, english: bool, retweet: bool) -> str | None:
    if not usable:
        return REJECTED
    return OTHER_LANGUAGE if not english else RETWEET if retweet else None
