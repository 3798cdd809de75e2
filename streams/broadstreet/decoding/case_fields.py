"""Validating a post's `revision`, `onset`, `recovered` and `syndrome` fields."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from broadstreet.schema.ids import Id
from broadstreet.schema.records import NO_SYNDROME, Posts
from broadstreet.schema.validation_errors import RowErrors, ValidationError
from broadstreet_models.arrays import Ints, take_items
from broadstreet_models.exposure.facts import MAX_ONSET_S
from broadstreet_models.exposure.tombstones import MAX_REVISION
from broadstreet_models.rules import DAY_S
from broadstreet_models.syndromes import SYNDROME_NAMES
lazy from broadstreet_models.text.syndromes import classify_syndromes

_MAX_DATE_CHARACTERS = 10


class CaseFields(NamedTuple):
    """One post's fields, before validation."""

    revision: float | None = None
    onset: str | float | None = None
    recovered: bool | None = None
    syndrome: str | None = None


def find_revision(post_id: Id | None, edit_ids: Sequence[Id]) -> CaseFields:
    """Return the fields of the tweet `post_id`, whose revision is its index in `edit_ids`."""
    ids = list(map(str, edit_ids))
    return CaseFields(ids.index(str(post_id)) if str(post_id) in ids else len(ids))


def apply_case_fields(
    posts: Posts,
    fields_by_row: Mapping[int, CaseFields],
    parse_time: Callable[[object], int],
    errors: RowErrors,
) -> None:
    """Write `fields_by_row` to the columns of `posts`, and add each invalid row to `errors`."""
    for row, (revision, onset, recovered, syndrome) in fields_by_row.items():
        is_sick = posts.verdict[row] == 1
        try:
            if revision:
                posts.revision[row] = _validate_revision(revision, posts.id[row])
            if onset:
                if not is_sick:
                    raise ValidationError("bad_field", "`onset` requires `sick` to be true")
                posts.onset_s[row] = _measure_onset(str(onset), int(posts.time[row]), parse_time)
            if recovered:
                if is_sick:
                    raise ValidationError("bad_field", "`sick` and `recovered` are both true")
                # The text of a recovery often mentions the illness, so it is not classified.
                posts.recovered[row], posts.verdict[row] = True, 0
            if syndrome and is_sick:
                posts.syndrome[row] = _parse_syndrome(syndrome)
        except ValidationError as error:
            errors.setdefault(row, error.row_error)


def resolve_syndromes(posts: Posts, rows: Ints) -> NDArray[np.int8]:
    """Return the syndrome of the sick `posts` at `rows`: their own, or else their text's."""
    syndromes = posts.syndrome[rows]
    if (is_absent := syndromes == NO_SYNDROME).any():
        syndromes[is_absent] = classify_syndromes(take_items(posts.text, rows[is_absent]))
    return syndromes


def _parse_syndrome(text: str) -> int:
    if (name := text.strip().lower()) not in SYNDROME_NAMES:
        raise ValidationError("bad_field", f"`syndrome` must be one of {', '.join(SYNDROME_NAMES)}")
    return SYNDROME_NAMES.index(name)


def _validate_revision(revision: float, post_id: str) -> int:
    if not 0 < revision <= MAX_REVISION or revision % 1:
        detail = f"`revision` must be a whole number from 0 to {MAX_REVISION:,}"
        raise ValidationError("bad_field", detail)
    if not post_id:
        raise ValidationError(
            "bad_field", "`revision` requires the `id` of the post that it revises"
        )
    return int(revision)


def _measure_onset(onset: str, time: int, parse_time: Callable[[object], int]) -> int:
    """Return the seconds from `onset` to `time`. A date stands for the start of its day."""
    onset = onset.strip()
    is_date = len(onset) <= _MAX_DATE_CHARACTERS and not onset.isdigit()
    try:
        duration_s = time - parse_time(f"{onset} 00:00" if is_date else onset)
    except ValidationError as error:
        reason, detail = error.row_error
        raise ValidationError(reason, detail.replace("`time`", "`onset`")) from None
    if not 0 <= duration_s < MAX_ONSET_S + (DAY_S if is_date else 1):
        detail = f"`onset` must be from 0 to {MAX_ONSET_S // DAY_S} days before `time`"
        raise ValidationError("bad_time", detail)
    return min(duration_s, MAX_ONSET_S)
