"""The conversion of posts to area rows, and their roll-up."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

import numpy as np

from broadstreet.areas.author_erasure import build_author_erasure_calls
from broadstreet.areas.config import load_layout
from broadstreet.areas.revisions import digest_revisions, pack_revisions
from broadstreet.areas.rollup import Publish, RollUp
from broadstreet.decoding.case_fields import resolve_syndromes
from broadstreet.privacy.post_digests import PostDigester
from broadstreet.schema.records import Notice, Posts
from broadstreet.settings import Settings
from broadstreet.store.area_counts import (
    BUCKETS_PER_PARTITION,
    SICK_AUTHOR_PARTITION,
    STORED_ROW,
    AreaStore,
    Partition,
)
from broadstreet.store.connection import ScriptCall, Store
from broadstreet_models.areas.calendar import to_local_hours
from broadstreet_models.areas.row_encoding import (
    encode_facts,
    encode_sick_authors,
    encode_sick_groups,
    get_buckets,
)
from broadstreet_models.areas.zones import NO_AREA
from broadstreet_models.arrays import Bools, Ints, Records, iter_groups

ROW = np.dtype([*STORED_ROW.descr, ("day", "<i4"), ("sick_author", "<i4")])
"""A post, with no id, text or position. See `broadstreet_models.areas.row_encoding`.

Format 1 had a 64-bit `day`, which reads as the same day with `sick_author` 0.
"""


class AreaAggregator:
    """Duplicates, order and the number of workers change no count.

    `roll_up` may run in one thread while the other methods run in another.
    """

    def __init__(self, settings: Settings, store: Store) -> None:
        """Raises `UserError` if `settings.areas` is unusable. Does not call Redis."""
        self.store, self._area_store = store, AreaStore(store)
        self.layout = load_layout(settings)
        self._zone = ZoneInfo(settings.timezone)
        self._roll_up = RollUp(settings, store, self.layout)
        self._digester = PostDigester(settings)
        self._encode_sick = encode_sick_groups if settings.aggregate_only else encode_sick_authors

    def build_rows(self, posts: Posts, sick: Bools) -> Records:
        """Return a ROW for each of `posts`, in order. Does not call Redis."""
        rows = np.empty(len(posts), ROW)
        if not len(posts):
            return rows
        authors = self._digester.digest_authors(posts.user)
        hours = to_local_hours(posts.time, self._zone)
        rows["post"] = digest_revisions(self._digester.digest_posts(posts, authors), posts.revision)
        rows["fact"] = encode_facts(authors, self._locate_posts(posts), hours, sick)
        rows["day"], rows["sick_author"] = hours // 24, 0
        if len(sick_rows := np.flatnonzero(sick)):
            syndromes = resolve_syndromes(posts, sick_rows).view(np.uint8)
            rows["sick_author"][sick_rows] = self._encode_sick(authors[sick_rows], syndromes)
        return rows

    def build_add_calls(self, rows: Records) -> list[ScriptCall]:
        """Return the calls that store `rows`. The roll-up discards rows of a closed day."""
        if not len(rows):
            return []
        numbers = (get_buckets(rows["fact"]) + BUCKETS_PER_PARTITION - 1) // BUCKETS_PER_PARTITION
        sick_rows = rows.compress(rows["sick_author"] != 0)
        return self._area_store.build_add_calls(
            _encode_partitions(rows, "fact", numbers)
            | _encode_partitions(sick_rows, "sick_author", SICK_AUTHOR_PARTITION)
        )

    def build_withdraw_calls(self, notices: Sequence[Notice]) -> list[ScriptCall]:
        """Return the calls that exclude the deleted posts in `notices` from open and later days.

        For a forgotten user it reads Redis, and adds the calls that erase their author hashes.
        """
        calls = []
        if forgotten := [notice.user for notice in notices if notice.kind == "forget"]:
            calls += build_author_erasure_calls(self.store, forgotten)
        if deleted := [notice for notice in notices if notice.kind == "delete" and notice.post]:
            authors = self._digester.digest_authors([notice.user for notice in deleted])
            posts = self._digester.digest_ids([notice.post for notice in deleted], authors)
            calls.append(self._area_store.build_withdraw_call(posts))
        return calls

    def build_revise_call(self, revised: Posts) -> ScriptCall:
        """Return the call that excludes the lower revisions of the `revised` posts."""
        originals = self._digester.digest_posts(
            revised, self._digester.digest_authors(revised.user)
        )
        return self._area_store.build_withdraw_call(
            pack_revisions(originals, revised.revision), "revised"
        )

    def roll_up(self, now: int, publish: Publish) -> None:
        """Count the days up to `now`'s, raise their alarms, and close those past their late hours.

        Every post up to `now` that has been read must have been added. `publish` receives keys
        and values for the outbreaks topic, and returns once Kafka has acknowledged them. Safe to
        repeat, to interrupt, and to resume in another worker.
        """
        self._roll_up.run(now, publish)

    def _locate_posts(self, posts: Posts) -> Ints:
        """Return the area of each of `posts`, or NO_AREA. The point 0, 0 is a missing position."""
        areas = np.full(len(posts), NO_AREA)
        (located,) = np.nonzero(np.abs(posts.lat) + np.abs(posts.lon) > 0)
        if len(located):
            box = (posts.lat, posts.lon, posts.lat_radius, posts.lon_radius)
            areas[located] = self.layout.locate_boxes(*(column[located] for column in box))
        return areas


def _encode_partitions(rows: Records, field: str, numbers: Ints | int) -> dict[Partition, bytes]:
    """Encode `rows` as STORED_ROW with `field` as the fact, for partition `numbers` of each day."""
    if not len(rows):
        return {}
    stored, first_day = np.empty(len(rows), STORED_ROW), int(rows["day"].min())
    stored["post"], stored["fact"] = rows["post"], rows[field]
    stride = SICK_AUTHOR_PARTITION + 1
    return {
        Partition(first_day + label // stride, label % stride): stored.take(indices).tobytes()
        for label, indices in iter_groups((rows["day"] - first_day) * stride + numbers)
    }
