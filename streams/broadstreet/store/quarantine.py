"""The stored state of `broadstreet_models.event_time.quarantine`.

{control}:quarantine  hash        a `QuarantinedPost` in each field
{control}:authors     sorted set  16-bit hashes of recent authors, scored by their last post's time

`Journal.append` writes both, atomically with the positions.
"""

import time
from collections.abc import Mapping
from contextlib import suppress

import msgspec
import numpy as np
from msgspec.structs import replace

from broadstreet.schema.partitions import InputPartition
from broadstreet.store.checkpoint import (
    Checkpoint,
    LegacyQuarantinedPost,
    encode_position,
    get_control_key,
    read_checkpoint,
)
from broadstreet.store.connection import Store
from broadstreet.store.errors import StaleStateError
from broadstreet.store.journal import Journal, JournalEntry, StreamUpdate, unpack_facts
from broadstreet_models.digests import compute_digest
from broadstreet_models.event_time.quarantine import Activity, StreamState
from broadstreet_models.event_time.watermark import UNSET
from broadstreet_models.exposure.facts import REPORT


class QuarantinedPost(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A classified post, reduced to what is stored if it is accepted."""

    partition: int
    offset: int
    time: int
    author_hash: int  # 16 bits
    user_digest: int  # 0 in aggregate-only mode, as is `post_number`
    post_number: int
    arrived_s: float  # wall time
    sick: bool
    facts: bytes  # see `pack_facts`
    area_row: bytes
    overtakes: int = 0

    @property
    def field(self) -> str:
        """The post's field in the hash. One record may hold several posts."""
        return (
            f"{self.partition}:{self.offset}:{compute_digest(f'{self.time} {self.area_row.hex()}')}"
        )


_decode_post = msgspec.msgpack.Decoder(QuarantinedPost).decode


def encode_changes(changes: Mapping[str, QuarantinedPost | None]) -> dict[str, bytes | None]:
    """Return `changes`, in which None deletes a field, as `StreamUpdate.quarantine`."""
    encode = msgspec.msgpack.encode
    return {field: encode(post) if post else None for field, post in changes.items()}


class QuarantineStore:
    """Reads the quarantine, and changes it on behalf of commands."""

    def __init__(self, store: Store) -> None:
        self._store, self._journal = store, Journal(store)
        self._key = get_control_key(store, "quarantine")

    def read_posts(self) -> dict[str, QuarantinedPost]:
        """Return every quarantined post by its field."""
        stored = self._store.client.hgetall(self._key)
        return {field.decode(): _decode_post(post) for field, post in stored.items()}

    def count_posts(self, checkpoint: Checkpoint) -> int:
        """Return the number of quarantined posts, including unmigrated ones in `checkpoint`."""
        legacy_count = sum(
            len(position.legacy_quarantine) for position in checkpoint.get_positions().values()
        )
        return legacy_count + int(self._store.client.hlen(self._key))

    def read_stream_state(self, checkpoint: Checkpoint) -> StreamState:
        """Return the stream's state at `checkpoint`, with its recent authors."""
        key = get_control_key(self._store, "authors")
        authors = self._store.client.zrange(key, 0, -1, withscores=True)
        columns = np.array([(last_s, int(author)) for author, last_s in authors], np.int64)
        recent_authors = Activity(*columns.reshape(-1, 2).T)
        return get_stream_state(checkpoint)._replace(recent_authors=recent_authors)

    def erase_users(self, user_digests: set[int]) -> None:
        """Delete the quarantined posts of the users with `user_digests`."""
        self.migrate()
        posts = self.read_posts()
        self._delete([field for field in posts if posts[field].user_digest in user_digests])

    def reject_all(self) -> None:
        """Delete every quarantined post and count it as `far_ahead`. No worker may be running."""
        fields = list(self.read_posts())
        self._delete(fields, {"reject:far_ahead": len(fields)})

    def move_posts(self, partition_count: int) -> None:
        """Move the posts of partitions that no longer exist to ones that do, to have an owner."""
        changes: dict[str, QuarantinedPost | None] = {}
        for field, post in self.read_posts().items():
            if post.partition >= partition_count:
                moved = replace(post, partition=post.partition % partition_count)
                changes |= {field: None, moved.field: moved}
        if changes:
            update = StreamUpdate(quarantine=encode_changes(changes))
            self._journal.append(JournalEntry(), stream=update)

    def migrate(self) -> None:
        """Move the posts that release 0.1.0 stored in the positions into the hash."""
        while True:
            checkpoint, fields, posts = read_checkpoint(self._store), {}, []
            for partition, position in checkpoint.get_positions().items():
                if position.legacy_quarantine:
                    posts += [
                        _convert_legacy(partition, post) for post in position.legacy_quarantine
                    ]
                    earliest = min(post.time for post in position.legacy_quarantine)
                    migrated = replace(position, legacy_quarantine=(), quarantined_from=earliest)
                    fields[str(partition)] = encode_position(migrated)
            if not posts:
                return
            update = StreamUpdate(quarantine=encode_changes({post.field: post for post in posts}))
            with suppress(
                StaleStateError
            ):  # a position changed meanwhile, so the loop reads it again
                self._journal.append(
                    JournalEntry(), before=checkpoint, fields=fields, stream=update
                )

    def _delete(self, fields: list[str], counts: Mapping[str, int] = {}) -> None:
        if fields:
            update = StreamUpdate(quarantine=dict.fromkeys(fields))
            self._journal.append(JournalEntry(), stream=update, counts=counts)


def get_stream_state(checkpoint: Checkpoint) -> StreamState:
    """Return the stream's state at `checkpoint`, without its recent authors."""
    wall_clock = checkpoint.clock if checkpoint.clock > checkpoint.newest else UNSET
    return StreamState(checkpoint.frontier, wall_clock)


def _convert_legacy(partition: InputPartition, post: LegacyQuarantinedPost) -> QuarantinedPost:
    facts = unpack_facts(post.facts)
    return QuarantinedPost(
        partition=partition.partition,
        offset=post.offset,
        time=post.time,
        author_hash=post.author_hash,
        user_digest=compute_digest(facts.user[0]) if facts.user else 0,
        post_number=int(facts.post[0]) if facts.user else 0,
        arrived_s=time.time(),
        sick=bool((facts.cell == REPORT).any()),
        facts=post.facts,
        area_row=post.area_row,
        overtakes=post.overtakes,
    )
