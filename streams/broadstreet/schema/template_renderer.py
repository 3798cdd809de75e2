"""Rendering one template for many rows, from columns."""

from typing import NamedTuple

import numpy as np

from broadstreet_models.arrays import Bytes, Ints, Texts
from broadstreet_models.jit import kernel


class TemplateColumn(NamedTuple):
    """The distinct values of a placeholder, and the index among them for each row."""

    values: bytes  # each ends with a newline
    indices: Ints


def render_template(template: bytes, *columns: TemplateColumn) -> Texts:
    r"""Return `template` for each row, with the nth `?` filled from the nth of `columns`.

    No input may contain NUL.

    >>> names, levels = b"ana\nben\n", b"high\n"
    >>> columns = TemplateColumn(names, np.array([1, 0])), TemplateColumn(levels, np.array([0, 0]))
    >>> render_template(b"? is ?.", *columns).tolist()
    [b'ben is high.', b'ana is high.']
    """
    # Each value is copied together with the literal after it. An empty value precedes the first.
    columns = TemplateColumn(b"\n", np.zeros_like(columns[0].indices)), *columns
    tables = [
        column.values.replace(b"\n", literal + b"\0")
        for column, literal in zip(columns, template.split(b"?"), strict=True)
    ]
    buffer = np.frombuffer(b"".join([b"\0", *tables]), np.uint8)
    bounds = np.flatnonzero(buffer == 0)
    first_indices = np.searchsorted(bounds, np.cumsum([0, *map(len, tables[:-1])]))
    indices = np.array([column.indices for column in columns], np.int64) + first_indices[:, None]
    text, width = _concatenate_rows(buffer, bounds, indices)
    return text.view(f"S{width}")


@kernel
def _concatenate_rows(buffer: Bytes, bounds: Ints, indices: Ints) -> tuple[Bytes, int]:
    """Return the rows padded with NULs to one width, and that width.

    Value i lies in `buffer` between `bounds[i]` and `bounds[i + 1]`, and `indices` has a column of
    values for each row.
    """
    width = 1
    for row in range(indices.shape[1]):
        size = 0
        for index in indices[:, row]:
            size += bounds[index + 1] - bounds[index] - 1
        width = max(width, size)
    text = np.zeros(indices.shape[1] * width, np.uint8)
    for row in range(indices.shape[1]):
        offset = row * width
        for index in indices[:, row]:
            start, length = bounds[index] + 1, bounds[index + 1] - bounds[index] - 1
            for step in range(length):  # unsigned indices skip the negative-index check
                text[np.uint64(offset + step)] = buffer[np.uint64(start + step)]
            offset += length
    return text, width
