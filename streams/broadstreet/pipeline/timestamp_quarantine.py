"""The ingest step that applies `broadstreet_models.event_time.quarantine` to each batch."""

import time
from collections.abc import Collection, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from broadstreet.areas import ROW
from broadstreet.pipeline.fact_extraction import ExtractedFacts, join_extracted_facts
from broadstreet.privacy.post_digests import hash_recent_authors
from broadstreet.privacy.post_ids import encode_post_ids
from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.schema.partitions import InputPartition
from broadstreet.schema.records import Posts
from broadstreet.store.checkpoint import Checkpoint
from broadstreet.store.connection import Store
from broadstreet.store.journal import Journal, StreamUpdate, pack_facts, unpack_facts
from broadstreet.store.quarantine import (
    QuarantinedPost,
    QuarantineStore,
    encode_changes,
    get_stream_state,
)
from broadstreet_models.arrays import Bools, Floats, Ints, Records
from broadstreet_models.digests import compute_digest
from broadstreet_models.event_time.quarantine import (
    MAX_OVERTAKES,
    MAX_QUARANTINED_POSTS,
    Activity,
    Candidates,
    Policy,
    find_in_order,
    screen_posts,
)
from broadstreet_models.event_time.watermark import UNSET
from broadstreet_models.exposure.tombstones import FORGET, WITHDRAWAL, Withdrawals, encode_revisions

_CHECK_INTERVAL_S = 10  # between reads of all withdrawals, which may be millions


class NewPosts(NamedTuple):
    """A batch's classified posts, in their order of arrival."""

    extracted: ExtractedFacts
    user: list[str]  # real ids
    partition: Ints
    offset: Ints
    batch: Posts  # every decoded post
    batch_index: Ints  # each post's row in `batch`
    arrived_s: float  # wall time


class QuarantineResult(NamedTuple):
    """The outcome of one batch."""

    accepted: ExtractedFacts  # posts released from the quarantine, then new posts
    is_accepted: Bools  # for each new post
    update: StreamUpdate
    rejected: Sequence[tuple[int, int, str]] = ()  # the partition, offset and cause of each
    withdrawn_count: int = 0


class Quarantine:
    """Screens the timestamps of the posts in one worker's partitions.

    Every worker's quarantined posts count towards a quorum, but only a partition's owner accepts
    or rejects its posts. The caller must store each result's `update`, or discard this object.
    """

    def __init__(self, store: Store, partitions: Collection[int]) -> None:
        self._settings, self._partitions = store.settings, set(partitions)
        self._policy = Policy.from_units(store.settings.late_hours, store.settings.gap_days)
        self._store, self._journal = QuarantineStore(store), Journal(store)
        self._pseudonymizer = Pseudonymizer(store.settings)
        self._posts: dict[str, QuarantinedPost] = {}
        self._changes: dict[str, QuarantinedPost | None] = {}
        self._version: int | None = None  # of the stored quarantine that `_posts` mirrors
        self._forgotten_bytes = 0
        self._has_unchecked_posts, self._next_check_s = True, 0.0

    def screen_posts(
        self, new: NewPosts, withdrawals: Records, checkpoint: Checkpoint, *, idle: bool
    ) -> QuarantineResult:
        """Decide on `new` and on the quarantined posts, after applying the batch's `withdrawals`.

        `idle` says that every partition is caught up and idle.
        """
        if self._version != checkpoint.quarantine_version:
            self._posts, self._version = self._store.read_posts(), checkpoint.quarantine_version
        self._changes = {}
        withdrawn_count = self._apply_new_withdrawals(withdrawals, checkpoint)
        expired = self._expire_posts()
        posts = Activity(new.extracted.time, hash_recent_authors(new.user, self._pseudonymizer))
        stream = get_stream_state(checkpoint)
        in_order = find_in_order(posts.time, stream.position, self._policy.late_s)
        if self._posts or not in_order.all():
            result = self._screen_candidates(new, posts, checkpoint, idle)
        else:
            frontier = int(posts.time.max(initial=UNSET))
            update = self._build_update(posts, np.full(len(posts.time), new.arrived_s), frontier)
            result = QuarantineResult(new.extracted, in_order, update)
        withdrawn_count += self._apply_earlier_withdrawals(withdrawals)
        self._version += bool(self._changes)
        return result._replace(
            update=result.update._replace(quarantine=encode_changes(self._changes)),
            rejected=[*expired, *result.rejected],
            withdrawn_count=withdrawn_count,
        )

    def get_earliest_times(self) -> dict[InputPartition, int]:
        """Return the time of the earliest quarantined post of each partition that has one."""
        earliest: dict[int, int] = {}
        for post in self._posts.values():
            earliest[post.partition] = min(post.time, earliest.get(post.partition, post.time))
        return {InputPartition("tweets", number): time for number, time in earliest.items()}

    def _screen_candidates(
        self, new: NewPosts, new_posts: Activity, checkpoint: Checkpoint, idle: bool
    ) -> QuarantineResult:
        fields, old = list(self._posts), list(self._posts.values())
        columns = [(p.time, p.author_hash, p.partition, p.offset, p.overtakes) for p in old]
        times, authors, partition, offset, overtakes = np.array(columns, np.int64).reshape(-1, 5).T
        posts = Activity.join(Activity(times, authors), new_posts)
        partition, offset = np.append(partition, new.partition), np.append(offset, new.offset)
        stream = self._store.read_stream_state(checkpoint)
        screening = screen_posts(
            Candidates(posts, partition, overtakes), stream, self._policy, idle=idle
        )

        is_owned = np.isin(partition, list(self._partitions))
        accepted, count = screening.accepted & is_owned, len(old)
        rejected = (screening.overtaken | screening.evicted) & is_owned
        kept = is_owned & ~accepted & ~rejected
        for field in compress(fields, (is_owned & ~kept).tolist()):
            self._set_post(field, None)
        for row in np.flatnonzero(
            kept[:count] & (screening.overtakes[:count] != overtakes)
        ).tolist():
            self._set_post(fields[row], replace(old[row], overtakes=int(screening.overtakes[row])))
        for row in np.flatnonzero(kept[count:]).tolist():
            post = self._pack_post(new, row, new_posts, int(screening.overtakes[count + row]))
            self._set_post(post.field, post)
            self._has_unchecked_posts = True

        released = map(_unpack_post, compress(old, accepted.tolist()))
        arrived_s = np.append([p.arrived_s for p in old], np.full(len(new.user), new.arrived_s))
        return QuarantineResult(
            join_extracted_facts([*released, new.extracted.select(accepted[count:])]),
            accepted[count:],
            self._build_update(posts.select(accepted), arrived_s[accepted], screening.frontier),
            [
                (
                    int(partition[row]),
                    int(offset[row]),
                    self._format_detail(screening.overtaken[row]),
                )
                for row in np.flatnonzero(rejected).tolist()
            ],
        )

    def _build_update(self, accepted: Activity, arrived_s: Floats, frontier: int) -> StreamUpdate:
        if not len(accepted.time):
            return StreamUpdate(frontier=frontier)
        row = accepted.time.argmax()
        newest = int(accepted.time[row])
        is_live = bool(newest >= arrived_s[row] - self._settings.skew_minutes * 60)
        return StreamUpdate(newest, is_live, frontier, accepted.select_recent_authors())

    def _apply_new_withdrawals(self, batch_withdrawals: Records, checkpoint: Checkpoint) -> int:
        """Apply `batch_withdrawals`, and the erasures since the previous batch."""
        from_byte, self._forgotten_bytes = self._forgotten_bytes, checkpoint.forgotten_bytes
        if not self._posts or not (len(batch_withdrawals) or from_byte != self._forgotten_bytes):
            return 0
        erasures = [(FORGET, user, 0) for user in self._journal.read_forgotten_digests(from_byte)]
        return self._apply_withdrawals(batch_withdrawals, np.array(erasures, WITHDRAWAL))

    def _apply_earlier_withdrawals(self, batch_withdrawals: Records) -> int:
        """Apply every withdrawal if posts have been added, since a notice may precede its post."""
        if not (self._posts and self._has_unchecked_posts) or time.time() < self._next_check_s:
            return 0
        self._has_unchecked_posts, self._next_check_s = False, time.time() + _CHECK_INTERVAL_S
        return self._apply_withdrawals(batch_withdrawals, self._journal.read_withdrawals())

    def _apply_withdrawals(self, *parts: Records) -> int:
        """Apply WITHDRAWAL rows to the posts of every partition. Return the number deleted."""
        posts, withdrawals = list(self._posts.items()), Withdrawals()
        columns = [(post.user_digest, post.post_number, post.time) for _, post in posts]
        users, numbers, times = np.array(columns, np.int64).T
        for rows in parts:
            withdrawals.add(rows[np.isin(rows["user"], users)])
        is_deleted = withdrawals.find_covered(users, numbers, np.zeros(len(posts), np.bool_), times)
        is_scrubbed = withdrawals.find_covered(users, numbers, ~is_deleted, times) & ~is_deleted
        for field, _ in compress(posts, is_deleted.tolist()):
            self._set_post(field, None)
        for field, post in compress(posts, is_scrubbed.tolist()):
            facts = unpack_facts(post.facts)
            self._set_post(field, replace(post, facts=pack_facts(facts.select(~facts.is_visit))))
        return int(is_deleted.sum())

    def _expire_posts(self) -> list[tuple[int, int, str]]:
        """Delete the owned posts that arrived over RETENTION_DAYS ago, and return their rejects."""
        oldest_s, rejected = time.time() - self._settings.retention_s, []
        for field, post in list(self._posts.items()):
            if post.arrived_s < oldest_s and post.partition in self._partitions:
                self._set_post(field, None)
                limit = f"BROADSTREET_RETENTION_DAYS={self._settings.retention_days:g}"
                rejected.append((post.partition, post.offset, f"time: quarantined for {limit}"))
        return rejected

    def _format_detail(self, overtaken: bool) -> str:
        if overtaken:
            return (
                f"time: more than BROADSTREET_GAP_DAYS={self._settings.gap_days:g} ahead of the "
                f"stream, and followed by {MAX_OVERTAKES} posts in order"
            )
        return f"time: ahead of the stream, and over {MAX_QUARANTINED_POSTS:,} are quarantined"

    def _set_post(self, field: str, post: QuarantinedPost | None) -> None:
        self._changes[field] = post
        if post:
            self._posts[field] = post
        else:
            del self._posts[field]

    def _pack_post(
        self, new: NewPosts, row: int, posts: Activity, overtakes: int
    ) -> QuarantinedPost:
        user_digest = post_number = 0
        if not self._settings.aggregate_only:
            user = self._pseudonymizer.get_stored_id(new.user[row])
            user_digest = compute_digest(user)
            index = new.batch_index[row]
            numbers = encode_post_ids([new.batch.id[index]], [user], self._pseudonymizer)
            post_number = int(encode_revisions(numbers, new.batch.revision[[index]])[0])
        return QuarantinedPost(
            partition=int(new.partition[row]),
            offset=int(new.offset[row]),
            time=int(posts.time[row]),
            author_hash=int(posts.author[row]),
            user_digest=user_digest,
            post_number=post_number,
            arrived_s=new.arrived_s,
            sick=bool(new.extracted.sick[row]),
            facts=pack_facts(new.extracted.facts.select(new.extracted.post_index == row)),
            area_row=new.extracted.area_rows[row].tobytes(),
            overtakes=overtakes,
        )


def _unpack_post(post: QuarantinedPost) -> ExtractedFacts:
    facts, area_row = unpack_facts(post.facts), np.frombuffer(post.area_row, ROW)
    post_index = np.zeros(len(facts.user), np.int64)
    return ExtractedFacts(np.array([post.time]), np.array([post.sick]), area_row, facts, post_index)
