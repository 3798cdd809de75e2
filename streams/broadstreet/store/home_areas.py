"""Each user's coarse home area: 18 bytes in a packed string, under a digest of their id.

Users are partitioned into buckets. A bucket has several pages, each with its own expiry, and a
visit moves its user to the newest. So Redis expires a home between 0.75 and 1 times `home_days`
after its last visit, even if no worker is running.
"""

import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from broadstreet.store.connection import RedisValue, ScriptCall, Store
from broadstreet.store.home_area_keys import BUCKET_COUNT, PAGE_COUNT, format_bucket_keys
from broadstreet_models.arrays import Floats, Ints, Records
from broadstreet_models.digests import compute_digest
from broadstreet_models.friends import home_areas
from broadstreet_models.rules import DAY_S


class _Page(NamedTuple):
    homes: Records
    expires_ms: int  # by Redis's clock; in the past if the page is empty


class _Bucket(NamedTuple):
    number: int
    version: bytes  # changes with every write
    now_ms: int
    pages: list[_Page]


class HomeAreaStore:
    """Every method blocks, and is safe to retry and to run concurrently with other workers."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._ttl_ms = max(1, round(store.settings.home_days * DAY_S * 1000))

    def add_visits(self, days: Ints, users: Ints, lat: Floats, lon: Floats) -> None:
        """Count the visits of whole stream `days`. `users` holds digests.

        A day at or before a user's last counted day is ignored.
        """
        votes = home_areas.compute_daily_votes(days, users, lat, lon)
        numbers = votes["user"] % BUCKET_COUNT
        self._update_buckets(
            np.unique(numbers).tolist(),
            lambda bucket: self._apply_votes(bucket, votes[numbers == bucket.number]),
        )

    def erase_digests(self, user_digests: Ints) -> None:
        """Delete the homes of the users with these `user_digests`."""
        numbers = np.unique(user_digests % BUCKET_COUNT).tolist()
        self._update_buckets(numbers, lambda bucket: _remove_users(bucket.pages, user_digests))

    def read_user(self, user: str) -> Records:
        """Return the `home_areas.HOME` record of `user`, or an empty array."""
        [bucket] = self._read_buckets([compute_digest(user) % BUCKET_COUNT])
        homes = np.concatenate([page.homes for page in bucket.pages])
        return homes.compress(homes["user"] == compute_digest(user))

    def read(self) -> Records:
        """Return every home, as `home_areas.HOME` rows."""
        buckets = self._read_buckets(range(BUCKET_COUNT))
        homes = np.concatenate([page.homes for bucket in buckets for page in bucket.pages])
        return homes[np.argsort(homes["user"])]

    def _apply_votes(self, bucket: _Bucket, votes: Records) -> list[_Page]:
        """Return the pages of `bucket` with `votes` counted, and the voters on the newest page."""
        voters = home_areas.count_votes((page.homes for page in bucket.pages), votes)
        pages = _remove_users(bucket.pages, voters["user"])
        expiries = [page.expires_ms for page in pages]
        newest, full_expiry_ms = int(np.argmax(expiries)), bucket.now_ms + self._ttl_ms
        if expiries[newest] <= full_expiry_ms - self._ttl_ms / PAGE_COUNT:
            newest = int(np.argmin(expiries))
            pages[newest] = _Page(voters, full_expiry_ms)
        else:
            homes = home_areas.merge_homes(pages[newest].homes, voters)
            pages[newest] = _Page(homes, min(expiries[newest], full_expiry_ms))
        return pages

    def _update_buckets(self, numbers: list[int], update: Callable[[_Bucket], list[_Page]]) -> None:
        """Apply `update` to the buckets in `numbers`, retrying any after a concurrent write."""
        while numbers:
            calls = [
                self._make_write_call(bucket, update(bucket))
                for bucket in self._read_buckets(numbers)
            ]
            written = self._store.run_scripts(*calls)
            numbers = [number for number, done in zip(numbers, written, strict=True) if not done]

    def _read_buckets(self, numbers: Sequence[int]) -> list[_Bucket]:
        replies = self._store.run_scripts(
            *(
                ScriptCall("homes_read", format_bucket_keys(self._store, number))
                for number in numbers
            )
        )
        return [
            _Bucket(number, version, now_ms, [_decode_page(*page) for page in pages])
            for number, (version, now_ms, *pages) in zip(numbers, replies, strict=True)
        ]

    def _make_write_call(self, bucket: _Bucket, pages: Iterable[_Page]) -> ScriptCall:
        args: list[RedisValue] = [bucket.version, secrets.token_hex(8)]
        for page in pages:
            args += page.homes.tobytes(), page.expires_ms
        return ScriptCall("homes_write", format_bucket_keys(self._store, bucket.number), args)


def _decode_page(packed: bytes, expires_ms: int) -> _Page:
    return _Page(np.frombuffer(packed, home_areas.HOME), expires_ms)


def _remove_users(pages: Iterable[_Page], users: Ints) -> list[_Page]:
    return [
        _Page(home_areas.remove_users(homes, users) if len(homes) else homes, expires_ms)
        for homes, expires_ms in pages
    ]
