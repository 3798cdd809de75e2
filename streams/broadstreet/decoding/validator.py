"""Validation that applies to every post, whatever its format."""

import numpy as np
from numpy.typing import NDArray

from broadstreet.decoding.case_fields import apply_case_fields
from broadstreet.decoding.locations import REFUSAL_NAMES, Refusal, compute_point_keys
from broadstreet.decoding.raw_columns import RawColumns
from broadstreet.decoding.timestamp_parser import TimestampParser
from broadstreet.schema import limits
from broadstreet.schema.ids import read_ids
from broadstreet.schema.records import DecodedBatch, Posts, Reject
from broadstreet.schema.validation_errors import RowError, RowErrors
from broadstreet_models.arrays import Bools, Floats, Ints

LONG_TEXT = RowError(
    "too_large", f"`text` may hold at most {limits.MAX_TEXT_CHARACTERS:,} characters"
)
_HALF_POINT = RowError("bad_point", "only one of `lat` and `lon` is given")
POINT_OUT_OF_RANGE = RowError("bad_point", "`lat` must be within ±90 and `lon` within ±180")


class PostValidator:
    """Validates columns of posts, and decides which points are visits."""

    def __init__(self, cell_m: float, ignored_points: Ints, time_parser: TimestampParser) -> None:
        self._cell_m = cell_m
        self._ignored_points = ignored_points
        self._time_parser = time_parser

    def validate_posts(
        self, raw_columns: RawColumns, records: Ints, decoded: DecodedBatch
    ) -> Posts:
        """Return the valid posts of `raw_columns`. Rejects and counts are added to `decoded`."""
        errors = raw_columns.errors
        user = read_ids(raw_columns.user, "user", errors)
        post = read_ids(raw_columns.id, "id", errors, required=False)
        time = self._time_parser.parse_column(raw_columns.time, errors)
        retweets = _check_texts(raw_columns)
        lat, lon, lat_radius, lon_radius, refusal = raw_columns.get_positions()
        visit = self._find_visits(lat, lon, refusal, raw_columns)
        english, verdict = raw_columns.detect_english(), raw_columns.encode_verdicts()
        posts = Posts(
            *(records, post, user, time, raw_columns.text, english, verdict),
            *(visit, lat, lon, lat_radius, lon_radius, refusal),
        )
        apply_case_fields(posts, raw_columns.case_fields, self._time_parser.parse_value, errors)
        if errors or retweets:
            posts = _drop_rows(posts, errors, retweets, decoded)
        if np.count_nonzero(posts.refusal):
            counts = zip(REFUSAL_NAMES[1:], np.bincount(posts.refusal)[1:].tolist(), strict=False)
            decoded.counts.update({f"point:{name}": count for name, count in counts if count})
        return posts

    def _find_visits(
        self, lat: Floats, lon: Floats, refusal: NDArray[np.int8], raw_columns: RawColumns
    ) -> Bools:
        """Return which points are trusted, and set the format-independent codes in `refusal`."""
        abs_lat, abs_lon = np.abs(lat), np.abs(lon)
        valid = (abs_lat <= 90) & (abs_lon <= 180)
        for row in (valid == (np.isnan(lat) & np.isnan(lon))).nonzero()[0].tolist():
            is_incomplete = np.isnan(lat[row]) or np.isnan(lon[row])
            raw_columns.errors.setdefault(row, _HALF_POINT if is_incomplete else POINT_OUT_OF_RANGE)
        visit: Bools = valid & (refusal == 0)

        def refuse_points(rows: Bools, reason: Refusal) -> None:
            refusal[rows & visit] = reason
            visit[rows] = False

        if np.count_nonzero(null_island := visit & (abs_lat + abs_lon == 0)):
            refuse_points(null_island, Refusal.NULL_ISLAND)
            lat[null_island] = lon[null_island] = np.nan
        if raw_columns.accuracy_m is not None:
            refuse_points(raw_columns.accuracy_m > self._cell_m, Refusal.INACCURATE)
        if len(self._ignored_points):
            refuse_points(self._is_ignored(lat, lon, visit), Refusal.IGNORED)
        return visit

    def _is_ignored(self, lat: Floats, lon: Floats, visit: Bools) -> Bools:
        keys, ignored = compute_point_keys(lat[visit], lon[visit]), self._ignored_points
        is_listed = np.zeros_like(visit)
        is_listed[visit] = ignored[np.searchsorted(ignored, keys) % len(ignored)] == keys
        return is_listed


def _check_texts(raw_columns: RawColumns) -> set[int]:
    """Add an error for each text that is too long, and return the indexes of the retweets."""
    retweets, texts = set(raw_columns.retweets), raw_columns.text
    limit = limits.MAX_TEXT_CHARACTERS
    if "RT @" in "".join(texts) or max(map(len, texts), default=0) > limit:
        for row, text in enumerate(texts):
            if text.startswith("RT @"):
                retweets.add(row)
            elif len(text) > limit:
                raw_columns.errors.setdefault(row, LONG_TEXT)
    return retweets


def _drop_rows(posts: Posts, errors: RowErrors, retweets: set[int], decoded: DecodedBatch) -> Posts:
    if retweets:
        decoded.counts["retweet"] += len(retweets)
    decoded.rejects += [
        Reject(int(posts.record[row]), *row_error)
        for row, row_error in errors.items()
        if row not in retweets
    ]
    keep = np.ones(len(posts), np.bool_)
    keep[[*errors, *retweets]] = False
    return posts.take(np.flatnonzero(keep))
