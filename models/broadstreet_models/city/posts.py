"""Simulated posts as columns, and as the plain JSON records that the topics take."""

from dataclasses import dataclass

import msgspec
import numpy as np

from broadstreet_models.arrays import Bools, Floats, Ints


class _Post(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    user: str
    time: str
    text: str
    lat: float | None = None
    lon: float | None = None
    sick: bool | None = None


@dataclass(frozen=True, slots=True)
class Posts:
    """Columns of equal length, in time order."""

    id: Ints
    person: Ints  # `format_user_ids` turns these into the records' users
    time: Ints  # UTC seconds
    text: list[str]
    lat: Floats  # NaN where the post is not located
    lon: Floats
    sick: Bools  # the truth

    def __len__(self) -> int:
        return len(self.time)

    def records(self, verdicts: bool = False) -> list[bytes]:
        """Return a JSON value for each post. With `verdicts`, each has its true `sick` field."""
        seconds, time_index = np.unique(self.time, return_inverse=True)
        times = np.datetime_as_string(seconds.astype("datetime64[s]"), timezone="UTC")
        posts = map(
            _Post,
            map(str, self.id.tolist()),
            format_user_ids(self.person),
            times.astype(object)[time_index].tolist(),
            self.text,
            _replace_nan_with_none(self.lat),
            _replace_nan_with_none(self.lon),
            self.sick.tolist() if verdicts else [None] * len(self),
            strict=True,
        )
        return list(map(msgspec.json.Encoder().encode, posts))


def format_user_ids(people: Ints) -> list[str]:
    """Return the user id of each index in `people`.

    >>> format_user_ids(np.array([0, 41]))
    ['u0', 'u41']
    """
    return [f"u{person}" for person in people.tolist()]


def _replace_nan_with_none(degrees: Floats) -> list[float | None]:
    values = np.full(len(degrees), None)
    known = ~np.isnan(degrees)
    values[known] = degrees[known]
    return list(values.tolist())
