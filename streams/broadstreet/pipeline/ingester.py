"""The ingest stage: runs a decoded batch through each step, and commits the checkpoint last."""

import time
from collections.abc import Callable, Mapping
from itertools import compress
from typing import Protocol

import numpy as np
from msgspec.structs import replace

from broadstreet.areas import AreaAggregator
from broadstreet.classifier.online_learner import OnlineLearner
from broadstreet.kafka.producer import BatchProducer
from broadstreet.pipeline.batch_decoder import DecodedRecords, InputBatch
from broadstreet.pipeline.batch_report import BatchReport
from broadstreet.pipeline.consent_filter import ConsentFilter
from broadstreet.pipeline.fact_extraction import FactExtractor
from broadstreet.pipeline.fact_writer import FactWriter
from broadstreet.pipeline.lateness_filter import filter_by_time
from broadstreet.pipeline.timestamp_quarantine import NewPosts, Quarantine, QuarantineResult
from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.privacy.withdrawal_notices import date_scrubs
from broadstreet.schema.partitions import InputPartition
from broadstreet.schema.records import Follow, Posts
from broadstreet.store.checkpoint import Checkpoint, Position, encode_position, read_checkpoint
from broadstreet.store.connection import Store
from broadstreet.store.errors import StaleStateError
from broadstreet.store.journal import Journal, JournalEntry
from broadstreet.store.quarantine import QuarantineStore
from broadstreet_models.arrays import Bools, iter_groups
from broadstreet_models.digests import DigestCache
from broadstreet_models.exposure.tombstones import WITHDRAWAL


class IngestResources(Protocol):
    """What the stage needs of the files that a worker has loaded."""

    @property
    def cohort(self) -> frozenset[str] | None: ...

    @property
    def learning(self) -> OnlineLearner: ...


class Ingester:
    """Stores batches from the partitions that this worker owns. It blocks, so run it in a thread.

    After any error, discard it: the next one resumes from the stored positions.
    """

    def __init__(
        self,
        store: Store,
        producer: BatchProducer,
        resources: IngestResources,
        aggregator: AreaAggregator,
        positions: Mapping[InputPartition, Position],
    ) -> None:
        """`positions` are the stored positions of the owned partitions."""
        self._store, self._settings, self._producer = store, store.settings, producer
        digest_cache = DigestCache()
        self._consent = ConsentFilter(Pseudonymizer(store.settings), resources.cohort, digest_cache)
        self._extractor = FactExtractor(store.settings, resources.learning.predict, aggregator)
        tweets_partitions = [each.partition for each in positions if each.topic == "tweets"]
        self._quarantine = Quarantine(store, tweets_partitions)
        self._writer, self._journal = FactWriter(store, aggregator, digest_cache), Journal(store)
        self.positions = dict(positions)
        if any(position.legacy_quarantine for position in positions.values()):
            QuarantineStore(store).migrate()
            checkpoint = read_checkpoint(store)
            self.positions = {each: checkpoint.get_position(each) for each in positions}

    def store_batch(
        self, batch: InputBatch, on_computed: Callable[[], object] | None = None
    ) -> int | None:
        """Return the sequence number of the batch's journal entry, or None if nothing changed.

        `on_computed` is called once little is left but to wait for Redis.
        """
        checkpoint, report = self._read_checkpoint(), BatchReport(self._settings, self.positions)
        report.add_decoder_results("tweets", batch.tweets)
        report.add_decoder_results("follows", batch.follows)
        notices = batch.tweets.decoded.notices + batch.follows.decoded.notices
        newest_time = int(batch.tweets.decoded.posts.time.max(initial=checkpoint.newest))
        report.counts.update(notices=len(notices))
        notices = date_scrubs(notices, newest_time)
        stores_users = not self._settings.aggregate_only
        entry = self._consent.process_notices(notices if stores_users else [])

        new_posts, revised = self._extract_posts(batch.tweets, checkpoint, report)
        withdrawals = np.frombuffer(entry.withdrawals, WITHDRAWAL)
        idle = batch.drained_at == checkpoint.sequence_number and not new_posts.user
        result = self._quarantine.screen_posts(new_posts, withdrawals, checkpoint, idle=idle)
        _add_to_report(result, report)
        positions = self._compute_positions(batch.offsets, new_posts, result.is_accepted)
        changed = {each: new for each, new in positions.items() if new != self.positions[each]}
        if not changed and not result.update.quarantine:
            return None

        confirm_rejections = report.send_rejections(self._producer)
        follows = batch.follows.decoded.follows if stores_users else []
        entry.linked_users = self._writer.write_follows(self._filter_follows(follows, report))
        self._writer.write_revisions(revised, entry)
        add_calls = self._writer.build_add_calls(result.accepted, entry)
        if on_computed:
            on_computed()
        self._writer.write_posts(add_calls, notices, entry)
        confirm_rejections()
        entry.arrived_s = batch.tweets.arrived_s
        sequence_number = self._journal.append(
            entry,
            before=checkpoint,
            fields={str(each): encode_position(position) for each, position in changed.items()},
            stream=result.update,
            counts=+report.counts,
        )
        self.positions = positions
        return sequence_number

    def skip_deleted_records(self, partition: InputPartition, start: int, detail: str) -> None:
        """Move to offset `start`, because `partition` no longer holds the stored position."""
        checkpoint, position = self._read_checkpoint(), self.positions[partition]
        report = BatchReport(self._settings, {partition: Position()})
        report.reject(*partition, position.offset or 0, "unreadable_offsets", detail)
        report.send_rejections(self._producer)()
        self.positions[partition] = replace(position, offset=start, redo_until=0)
        fields = {str(partition): encode_position(self.positions[partition])}
        self._journal.append(JournalEntry(), before=checkpoint, fields=fields, counts=report.counts)

    def _read_checkpoint(self) -> Checkpoint:
        """Return the checkpoint, and load new erasures. Raises if an owned position differs."""
        checkpoint = read_checkpoint(self._store)
        for partition, position in self.positions.items():
            if checkpoint.get_position(partition) != position:
                raise StaleStateError(f"the stored position of {partition} was changed or lost")
        self._consent.refresh_forgotten(self._journal, checkpoint)
        return checkpoint

    def _extract_posts(
        self, records: DecodedRecords, checkpoint: Checkpoint, report: BatchReport
    ) -> tuple[NewPosts, Posts]:
        """Return the allowed, timely posts of `records`, classified, and the revisions in them."""
        posts, settings = records.decoded.posts, self._settings
        selected = self._filter_users(posts.user, report)
        selected = filter_by_time(records, selected, checkpoint, self.positions, settings, report)
        if not posts.english.all():
            is_unscored = selected & (posts.verdict < 0) & ~posts.english
            report.counts["other_language"] += int(is_unscored.sum())
        rows, arrived_s = np.flatnonzero(selected), records.arrived_s
        # A topic that stamps records with their event time must not make an archive look live.
        if arrived_s < time.time() - settings.retention_s:
            arrived_s = time.time()
        new_posts = NewPosts(
            self._extractor.extract_facts(posts, selected),
            posts.user if selected.all() else list(compress(posts.user, selected.tolist())),
            records.partition[posts.record[rows]],
            records.offset[posts.record[rows]],
            posts,
            rows,
            arrived_s,
        )
        return new_posts, posts.take(rows[posts.revision[rows] > 0])

    def _filter_users(self, users: list[str], report: BatchReport) -> Bools:
        """Return which `users` are in the cohort and not forgotten, and count the others."""
        is_member, is_forgotten = (
            self._consent.is_in_cohort(users),
            self._consent.is_forgotten(users),
        )
        is_allowed = is_member & ~is_forgotten
        if not is_allowed.all():
            report.counts["not_in_cohort"] += int((~is_member).sum())
            report.counts["forgotten"] += int((is_member & is_forgotten).sum())
        return is_allowed

    def _filter_follows(self, follows: list[Follow], report: BatchReport) -> list[Follow]:
        """Return the `follows` whose users are both allowed."""
        if not follows:
            return []
        is_allowed = self._filter_users([user for each in follows for user in each[:2]], report)
        follows = list(compress(follows, (is_allowed[::2] & is_allowed[1::2]).tolist()))
        report.counts["follows"] += len(follows)
        return follows

    def _compute_positions(
        self, offsets: Mapping[InputPartition, int], posts: NewPosts, is_accepted: Bools
    ) -> dict[InputPartition, Position]:
        """Return the owned partitions' positions after a batch that ends at `offsets`."""
        earliest_times = self._quarantine.get_earliest_times()
        positions = {
            partition: replace(
                position,
                offset=offsets.get(partition, position.offset),
                quarantined_from=earliest_times.get(partition),
            )
            for partition, position in self.positions.items()
        }
        accepted_times = posts.extracted.time[is_accepted]
        for number, rows in iter_groups(posts.partition[is_accepted]):
            partition = InputPartition("tweets", number)
            positions[partition] = positions[partition].advance_head(accepted_times[rows[-2:]])
        return positions


def _add_to_report(result: QuarantineResult, report: BatchReport) -> None:
    for partition, offset, detail in result.rejected:
        report.reject("tweets", partition, offset, "far_ahead", detail)
    report.counts.update(
        posts=len(result.accepted.time),
        visits=int(result.accepted.facts.is_visit.sum()),
        sick=int(result.accepted.sick.sum()),
        withdrawn=result.withdrawn_count,
    )
