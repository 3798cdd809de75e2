"""Validating ids. An id is text, and must not merge two users or break a key or a line."""

import re
from typing import Any

lazy import numpy as np

from broadstreet.schema import limits
from broadstreet.schema.validation_errors import RowErrors, ValidationError

Id = str | int | float
"""An id as decoded. Floats are decoded so that they can be refused with a reason."""

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_UNDECODED = re.compile(r"[\ud800-\udfff\ufffd]")


def read_id(value: object, field: str, *, required: bool = True) -> str:
    """Return the id `value` as text. Raises `ValidationError`, naming `field`, for an invalid one.

    An id that is not `required` is "" if it is absent, or rounded to a float.
    """
    if value is None or value == "" or (type(value) is float and not required):
        if required:
            raise ValidationError("bad_id", f"`{field}` is missing or empty")
        return ""
    if type(value) not in (str, int):
        raise ValidationError("bad_id", f"`{field}` must be text or a whole number with no point")
    text = str(value)
    if len(text.encode(errors="replace")) > limits.MAX_ID_BYTES:
        raise ValidationError("bad_id", f"`{field}` is longer than {limits.MAX_ID_BYTES} bytes")
    if _CONTROL.search(text):
        raise ValidationError("bad_id", f"`{field}` holds a control character")
    if _UNDECODED.search(text):
        raise ValidationError("bad_id", f"`{field}` is not valid text; is the encoding UTF-8?")
    return text


def read_ids(
    values: list[Any], field: str, errors: RowErrors, *, required: bool = True
) -> list[str]:
    """Apply `read_id` to `values`. An invalid id is "", and its row is added to `errors`."""
    try:
        joined = "\n".join(values)
    except TypeError:
        texts = [v if type(v) is str else str(v) if type(v) is int else "\0" for v in values]
        joined = "\n".join(texts)
    else:
        texts = values
    if _are_all_valid(texts, joined) and (not required or all(texts)):
        return texts
    texts = texts.copy()
    for row, text in enumerate(texts):
        if not (0 < len(text) <= limits.MAX_ID_BYTES and text.isascii() and text.isprintable()):
            try:
                texts[row] = read_id(values[row], field, required=required)
            except ValidationError as error:
                texts[row] = ""
                errors.setdefault(row, error.row_error)
    return texts


def _are_all_valid(texts: list[str], joined: str) -> bool:
    """Return True only if none of `texts`, which are the lines of `joined`, is invalid."""
    if not joined.isascii():
        is_printable = all(map(str.isprintable, texts)) and "\ufffd" not in joined
        return is_printable and max(map(len, texts)) <= limits.MAX_ID_BYTES // 4
    data = np.frombuffer(f"\n{joined}\n".encode(), np.uint8)
    bounds = np.flatnonzero((data < 0x20) | (data == 0x7F))
    return len(bounds) == len(texts) + 1 and bool(np.diff(bounds).max() <= limits.MAX_ID_BYTES + 1)
