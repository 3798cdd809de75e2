"""Erasing users, whether or not a worker is running."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress

import msgspec

from broadstreet.areas.author_erasure import build_author_erasure_calls
from broadstreet.core.concurrency import run_in_thread, run_until_first_completes
from broadstreet.core.errors import UserError
from broadstreet.kafka import clients
from broadstreet.kafka.producer import PRODUCER_OPTIONS, BatchProducer
from broadstreet.kafka.topics import ensure_topics
from broadstreet.pipeline.consent_filter import build_withdrawal_entry
from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.schema.notice_encoding import to_twitter_notice
from broadstreet.schema.records import Notice
from broadstreet.settings import Settings
from broadstreet.store.checkpoint import SHARD_COUNT
from broadstreet.store.config_compatibility import check_settings
from broadstreet.store.connection import Store
from broadstreet.store.errors import StaleStateError
from broadstreet.store.journal import Journal
from broadstreet.store.lease import Lease
from broadstreet.store.quarantine import QuarantineStore
from broadstreet.store.shards import compute_shard
from broadstreet.store.state_format import needs_migration
from broadstreet_models.digests import compute_digest

# These are slow to import, and are needed only if no worker is running.
lazy from broadstreet.pipeline.eraser import Eraser
lazy from broadstreet.pipeline.event_publisher import EventPublisher
lazy from broadstreet.pipeline.scorer import Scorer
lazy from broadstreet.store.migration import migrate_state

_TIMEOUT_S = 120  # without any erasure being completed
_POLL_INTERVAL_S = 0.1


async def erase_users(settings: Settings, store: Store, users: Sequence[str]) -> None:
    """Return once Redis holds only the digests of `users`, which are real ids."""
    check_settings(store, "secret_key")
    await ensure_topics(settings)
    notices = [Notice("forget", user) for user in users]
    async with clients.open_producer(settings, **PRODUCER_OPTIONS) as client:
        producer = BatchProducer(settings, client)
        # The topic keeps the requests if Redis is lost before they are carried out.
        records = [msgspec.json.encode(to_twitter_notice(notice)) for notice in notices]
        await run_in_thread(lambda: producer.send_records("follows", records)())
        store.run_scripts(*build_author_erasure_calls(store, users))
        entry = build_withdrawal_entry(notices, Pseudonymizer(settings))
        sequence_number = Journal(store).append(entry)
        await _wait_until_erased(store, producer, set(entry.withdrawal_users), sequence_number)
    QuarantineStore(store).erase_users(set(map(compute_digest, entry.withdrawal_users)))


async def _wait_until_erased(
    store: Store, producer: BatchProducer, users: set[str], sequence_number: int
) -> None:
    """Wait until `users` are erased, and every worker has read entry `sequence_number`."""
    journal, deadlines = Journal(store), dict[int, float]()
    while (
        pending := users.intersection(journal.read_pending_erasures())
    ) or journal.has_unread_entry(sequence_number):
        if time.monotonic() > deadlines.setdefault(len(pending), time.monotonic() + _TIMEOUT_S):
            raise UserError(
                f"the request is recorded, but no worker has completed it in {_TIMEOUT_S} s; "
                "check `broadstreet status`, and run this again to confirm"
            )
        if not await _process_unowned_shards(store.settings, producer, pending or users):
            await asyncio.sleep(_POLL_INTERVAL_S)


async def _process_unowned_shards(
    settings: Settings, producer: BatchProducer, users: Iterable[str]
) -> bool:
    """Do one worker step for shards of `users` that nobody owns. Returns whether there were any."""
    with closing(Store(settings)) as store:
        lease = Lease(store)
        if needs_migration(store):
            with suppress(StaleStateError):  # a live worker does the erasure
                check_settings(store, check_all=True)
                await run_in_thread(migrate_state, settings)
            return False
        if not (shards := _claim_unowned_shards(lease, set(map(compute_shard, users)))):
            return False
        try:
            check_settings(store, check_all=True)
            step = _run_worker_step(store, lease, producer, shards)
            await run_until_first_completes(step, lease.keep_alive())
        finally:
            lease.release()
    return True


def _claim_unowned_shards(lease: Lease, candidates: Iterable[int]) -> list[int]:
    """Claim every shard if possible, or else one of `candidates`, and return the claimed ones."""
    for shards in (list(range(SHARD_COUNT)), *([shard] for shard in candidates)):
        if lease.claim([f"shard:{shard}" for shard in shards]):
            return shards
    return []


async def _run_worker_step(
    store: Store, lease: Lease, producer: BatchProducer, shards: list[int]
) -> None:
    # The first use of a lazy import runs in a thread, so that the lease is renewed meanwhile.
    eraser = await run_in_thread(lambda: Eraser(store, producer, shards))

    def score_and_publish() -> None:
        publisher = EventPublisher(store, lease, producer, shards)
        scorer = Scorer(store, shards, publisher.recover_shards())
        result = scorer.score_step([], scorer.now, publisher.clock)
        eraser.erase_users(result.pending_erasures)
        publisher.publish_result(result)
        eraser.wait_until_erased()

    await eraser.recover_erasures()
    await run_in_thread(score_and_publish)
