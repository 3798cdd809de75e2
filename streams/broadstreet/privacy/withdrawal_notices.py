"""Dating notices, and encoding them as WITHDRAWAL rows.

A `scrub_geo` notice names a post. Where ids have no order it covers visits by time instead, so a
notice without a timestamp is dated from the posts that came before it.
"""

import time
from collections.abc import Sequence

import numpy as np

from broadstreet.privacy.post_ids import encode_post_ids
from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.schema.records import DecodedBatch, Notice
from broadstreet_models.arrays import Ints, Records
from broadstreet_models.exposure.tombstones import (
    DELETE,
    FORGET,
    SCRUB,
    WITHDRAWAL,
    build_scrub_times,
)
from broadstreet_models.rules import DAY_S

_KINDS = {"delete": DELETE, "scrub_geo": SCRUB, "forget": FORGET}
_MAX_LIVE_AGE_S = DAY_S
_MAX_SKEW_S = 300  # a post dated further ahead of the wall clock cannot date a notice


def date_scrubs(notices: Sequence[Notice], newest_time: int) -> list[Notice]:
    """Return `notices`, with a time for each `scrub_geo` that has none.

    `newest_time` is that of the newest post before them, or not positive if there is none. On a
    live feed, and before any post, the wall clock is used, which also covers posts in transit.
    """
    now = int(time.time())
    if not 0 < newest_time < now - _MAX_LIVE_AGE_S:
        newest_time = min(max(newest_time, now), now + _MAX_SKEW_S)
    return [
        notice._replace(time=newest_time) if notice.is_undated_scrub else notice
        for notice in notices
    ]


class FileScrubDater:
    """Dates the `scrub_geo` notices of one file by their position among its posts."""

    def __init__(self) -> None:
        self._newest_time = 0

    def date_batch(self, batch: DecodedBatch) -> None:
        """Update `batch.notices`. They stay undated while the file has shown no post at all."""
        newest_times = np.maximum.accumulate(np.append(self._newest_time, batch.posts.time))
        self._newest_time = int(newest_times[-1])
        if self._newest_time and batch.scrub_records:
            indexes = [i for i, notice in enumerate(batch.notices) if notice.kind == "scrub_geo"]
            times = newest_times[np.searchsorted(batch.posts.record, batch.scrub_records)]
            for index, newest_time in zip(indexes, times.tolist(), strict=True):
                [batch.notices[index]] = date_scrubs([batch.notices[index]], newest_time)


def encode_withdrawals(
    notices: Sequence[Notice],
    users: Sequence[str],
    user_digests: Ints,
    pseudonymizer: Pseudonymizer,
) -> tuple[list[str], Records]:
    """Return the WITHDRAWAL rows for `notices`, preceded by the user of each row.

    `users` and `user_digests` are the notices' stored ids and their digests. A `scrub_geo` has a
    second row for its time, which defaults to the wall clock.
    """
    rows = np.empty(len(notices), WITHDRAWAL)
    rows["kind"], rows["user"] = [_KINDS[notice.kind] for notice in notices], user_digests
    rows["post"] = encode_post_ids([notice.post for notice in notices], users, pseudonymizer)
    indexes = np.flatnonzero(rows["kind"] == SCRUB).tolist()
    scrubs = date_scrubs([notices[index] for index in indexes], 0)
    times = build_scrub_times(user_digests[indexes], np.array([scrub.time for scrub in scrubs]))
    return [*users, *(users[index] for index in indexes)], np.concatenate([rows, times])
