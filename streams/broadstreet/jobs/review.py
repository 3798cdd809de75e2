"""Selecting posts from the tweets topic for a person to review, and sending the verdicts.

Post text stays in this process's memory, unless the user exports the queue.
"""

import asyncio
import csv
import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np

from broadstreet.classifier.corrections import Corrections
from broadstreet.classifier.loader import load_model
from broadstreet.core.csv_escaping import escape_formula
from broadstreet.core.timestamps import format_time
from broadstreet.feed.sender import Sender
from broadstreet.files import read_cohort
from broadstreet.files.decoder_factory import create_decoder
from broadstreet.files.jsonl_encoder import encode_lines, encode_posts
from broadstreet.kafka.tail import tail_topic
from broadstreet.pipeline.consent_filter import ConsentFilter
from broadstreet.privacy.post_digests import add_digest_ids
from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.schema.records import DecodedBatch, Posts
from broadstreet.store.checkpoint import read_checkpoint
from broadstreet.store.connection import Store
from broadstreet.store.journal import Journal
from broadstreet.store.model_corrections import CorrectionStore
from broadstreet_models.digests import DigestCache

_MIN_BORDERLINE_SCORE = -0.3

type PostKey = tuple[str, str]  # the user and the id


@dataclass(slots=True)
class ReviewItem:
    post: Posts  # one row, with the latest revision
    score: float

    @property
    def text(self) -> str:
        return self.post.text[0]

    @property
    def time(self) -> int:
        return int(self.post.time[0])

    @property
    def review_id(self) -> str:
        """Identifies the post in an exported queue. A spreadsheet does not read it as a number."""
        identity = f"{self.post.user[0]}\0{self.post.id[0]}\0{self.text}"
        return "r" + hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:16]


class ReviewQueue:
    """The flagged and borderline posts that have no verdict of their own."""

    def __init__(self, store: Store) -> None:
        self._store, settings = store, store.settings
        self._decoder, self._base = create_decoder(settings), load_model(settings.model)
        cohort = None
        if settings.cohort:
            cohort = add_digest_ids(read_cohort(Path(settings.cohort)), settings)
        self._consent = ConsentFilter(Pseudonymizer(settings), cohort, DigestCache())
        snapshot = CorrectionStore(store, self._base.compute_fingerprint()).load()
        corrections = Corrections.decode(snapshot.corrections).to_weights()
        self._corrected = self._base.with_corrections(corrections)
        self._items: dict[PostKey, ReviewItem] = {}
        self._min_revisions: dict[PostKey, int] = {}
        self._deleted_posts: set[PostKey] = set()
        self._withdrawn_users: set[str] = set()
        self.missing_id_count = 0
        """How many posts were left out because they have no id, which a revision requires."""

    def read_items(self) -> list[ReviewItem]:
        """Read the whole tweets topic, and return the posts to review, newest first."""
        asyncio.run(self._read_topic())
        items = [
            item
            for key, item in self._items.items()
            if item.post.revision[0] >= self._min_revisions.get(key, 0)
            and key not in self._deleted_posts
            and key[0] not in self._withdrawn_users
        ]
        return sorted(self.filter_allowed(items), key=lambda item: -item.time)

    def filter_allowed(self, items: Sequence[ReviewItem]) -> list[ReviewItem]:
        """Return the `items` whose authors are in the cohort and not forgotten, as of now."""
        self._consent.refresh_forgotten(Journal(self._store), read_checkpoint(self._store))
        users = [item.post.user[0] for item in items]
        is_allowed = self._consent.is_in_cohort(users) & ~self._consent.is_forgotten(users)
        return [items[index] for index in np.flatnonzero(is_allowed).tolist()]

    async def _read_topic(self) -> None:
        async for values in tail_topic(self._store.settings, "tweets", follow=False):
            self._add_batch(self._decoder.decode_tweets(values))

    def _add_batch(self, batch: DecodedBatch) -> None:
        for notice in batch.notices:
            if notice.kind == "delete":
                self._deleted_posts.add((notice.user, notice.post))
            else:  # after `scrub_geo`, a revision would publish the position again
                self._withdrawn_users.add(notice.user)
        posts = batch.posts
        for row in np.flatnonzero(posts.revision).tolist():
            self._require_revision((posts.user[row], posts.id[row]), posts, row)
        # A post may have been flagged before a correction, or after one.
        scores = self._corrected.score_texts(posts.text)
        is_candidate = (
            np.maximum(scores, self._base.score_texts(posts.text)) > _MIN_BORDERLINE_SCORE
        )
        for row in np.flatnonzero(is_candidate & (posts.verdict < 0) & posts.english).tolist():
            key = posts.user[row], posts.id[row]
            if not posts.id[row]:
                self.missing_id_count += 1
            elif posts.revision[row] >= self._min_revisions.get(key, 0):
                self._items[key] = ReviewItem(posts.take(np.array([row])), float(scores[row]))

    def _require_revision(self, key: PostKey, posts: Posts, row: int) -> None:
        """Exclude the post's earlier revisions, and this one too if it has a verdict."""
        min_revision = int(posts.revision[row]) + int(posts.verdict[row] >= 0)
        self._min_revisions[key] = max(min_revision, self._min_revisions.get(key, 0))


def send_verdicts(sender: Sender, verdicts: Sequence[tuple[ReviewItem, bool]]) -> None:
    """Send each verdict as a label, then as a revision, after which its post leaves the queue."""
    revisions = []
    for item, sick in verdicts:
        verdict = np.array([sick], np.int8)
        item.post = replace(item.post, verdict=verdict, revision=item.post.revision + 1)
        revisions += encode_posts(item.post).splitlines()
    labels = encode_lines([{"text": item.text, "sick": sick} for item, sick in verdicts])
    sender.send_in_order("labels", [labels.splitlines()])
    sender.send_in_order("tweets", [revisions])


def write_queue(items: Sequence[ReviewItem], file: IO[bytes]) -> None:
    """Write `items` to `file` as CSV, with an empty `sick` column, and no user or position."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["id", "time", "score", "sick", "text"])
    writer.writerows(
        [item.review_id, format_time(item.time), f"{item.score:.2f}", "", escape_formula(item.text)]
        for item in items
    )
    file.write(text.getvalue().encode("utf-8-sig", "replace"))
