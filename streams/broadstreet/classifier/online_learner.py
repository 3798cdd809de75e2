"""Keeps a worker's classifier consistent with the labels topic and with the other workers.

Redis holds the corrections and the offsets that they cover. Every worker reads the whole topic. The
one that acquires the lock learns a batch and saves the result, which the others then load.
The lock can expire during learning, so a batch's rejections are published only after its save,
which succeeds for one worker.
"""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

import msgspec

from broadstreet.classifier.corrections import Corrections
from broadstreet.classifier.loader import load_model
from broadstreet.core.errors import UserError
from broadstreet.files.decoder_factory import create_decoder
from broadstreet.kafka import clients
from broadstreet.kafka.metadata import MetadataReader
from broadstreet.kafka.producer import PRODUCER_OPTIONS
from broadstreet.kafka.topics import ensure_topics
from broadstreet.schema.events import Rejection
from broadstreet.schema.records import Reject
from broadstreet.settings import Settings
from broadstreet.store.connection import Store
from broadstreet.store.errors import REDIS_ERRORS, translate_redis_error
from broadstreet.store.model_corrections import CorrectionStore, Snapshot
from broadstreet_models.arrays import Bools
from broadstreet_models.text.drift import DriftMonitor

log = logging.getLogger(__name__)

_POLL_MS = 500
_MAX_BATCH_LABELS = 2000
_LOCK_RETRY_S = 0.1
_RETRY_S = 0.5
_SHUTDOWN_TIMEOUT_S = 5.0
_DRIFT_CHECK_S = 30.0
_HARMFUL = "harmful_label", "the label would make the model misclassify reference posts"


class OnlineLearner:
    """The constructor connects to no server, and raises `UserError` for an invalid model."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._decoder = settings, create_decoder(settings)
        self.base = self._live = load_model(settings.model)
        self._snapshot, self._corrections = Snapshot(), Corrections()
        self._drift_monitor, self._drift_checked_at = DriftMonitor(), time.monotonic()
        self._last_error = self._topic_id = ""
        self._pending_rejections: list[bytes] = []
        self.ready = asyncio.Event()
        """Set once the model has every label that was on the topic at startup."""

    def predict(self, texts: Sequence[str]) -> Bools:
        """Return which of `texts` are sick. Call from one thread at a time, which may be any."""
        flags = self._live.predict(texts)
        self._drift_monitor.add(flags)
        return flags

    async def run(self) -> None:
        """Learn labels until cancelled. While a server is unavailable, the model is unchanged."""
        while True:
            try:
                await self._connect()
            except (UserError, clients.KafkaError, *REDIS_ERRORS) as error:
                cause = (
                    translate_redis_error(self._settings, error)
                    if isinstance(error, REDIS_ERRORS)
                    else error
                )
                if self._last_error != str(cause):
                    self._last_error = str(cause)
                    log.warning("labels are not being learnt: %s", cause)
                await asyncio.sleep(_RETRY_S)

    async def _connect(self) -> None:
        settings = self._settings
        with closing(await asyncio.to_thread(Store, settings)) as store:
            correction_store = CorrectionStore(store, self.base.compute_fingerprint())
            await ensure_topics(settings, ("labels", "rejects"))
            await self._publish_rejections()  # retries after a Kafka error
            async with clients.open_consumer(
                settings,
                settings.topic("labels"),
                auto_offset_reset="earliest",
                enable_auto_commit=False,
                isolation_level="read_committed",
                fetch_max_wait_ms=_POLL_MS,
            ) as consumer:
                await self._consume_labels(correction_store, consumer)

    async def _consume_labels(self, correction_store: CorrectionStore, consumer: Any) -> None:
        """Process labels until the topic gains a partition or is recreated."""
        metadata = MetadataReader(consumer)
        self._topic_id = await self._read_topic_id(metadata)
        end_offsets = await consumer.end_offsets(list(consumer.assignment()))
        await asyncio.to_thread(correction_store.register_model)
        is_positioned = False
        while end_offsets and consumer.assignment() == set(end_offsets):
            if (
                await asyncio.to_thread(self._reload_if_changed, correction_store)
                or not is_positioned
            ):
                offsets = self._snapshot.get_offsets(self._topic_id)
                for partition in end_offsets:
                    consumer.seek(partition, offsets.get(partition.partition, 0))
            if not self.ready.is_set() and await _has_reached(consumer, end_offsets):
                self.ready.set()
            fetched = await consumer.getmany(timeout_ms=_POLL_MS, max_records=_MAX_BATCH_LABELS)
            if await self._read_topic_id(metadata) != self._topic_id:
                return
            records = [record for records in fetched.values() for record in records]
            is_positioned = not records or await self._process_batch(correction_store, records)
            if time.monotonic() > self._drift_checked_at + _DRIFT_CHECK_S:
                await asyncio.to_thread(self._report_rate, correction_store)
            self._last_error = ""

    async def _read_topic_id(self, metadata: MetadataReader) -> str:
        topic = self._settings.topic("labels")
        metadata_entry = (await metadata.read_topics([topic])).get(topic)
        return metadata_entry.id if metadata_entry else ""

    def _reload_if_changed(self, correction_store: CorrectionStore) -> bool:
        """Load the stored snapshot if its revision has changed, and return whether it has."""
        if correction_store.get_revision() == self._snapshot.revision:
            return False
        snapshot = correction_store.load()
        self._apply_snapshot(snapshot, Corrections.decode(snapshot.corrections))
        return True

    def _apply_snapshot(self, snapshot: Snapshot, corrections: Corrections) -> None:
        self._live = self.base.with_corrections(corrections.to_weights())
        self._snapshot, self._corrections = snapshot, corrections

    async def _process_batch(self, correction_store: CorrectionStore, records: list[Any]) -> bool:
        """Learn `records` and save the result. Return False if another worker came first."""
        revision = self._snapshot.revision
        if not await asyncio.to_thread(correction_store.acquire_lock, revision):
            await asyncio.sleep(_LOCK_RETRY_S)
            return False
        snapshot, corrections, rejects = await asyncio.to_thread(self._learn, records)
        rejections = [_encode_rejection(records[reject.record], reject) for reject in rejects]

        async def commit_batch() -> bool:
            if is_saved := await asyncio.to_thread(correction_store.save, snapshot, revision):
                self._apply_snapshot(snapshot, corrections)
                self._pending_rejections += rejections
                await self._publish_rejections()
            return is_saved

        commit = asyncio.create_task(commit_batch())
        try:
            return await asyncio.shield(commit)
        except asyncio.CancelledError:  # no other worker will publish a saved batch's rejections
            with suppress(Exception):
                await asyncio.wait_for(commit, _SHUTDOWN_TIMEOUT_S)
            raise

    def _learn(self, records: list[Any]) -> tuple[Snapshot, Corrections, list[Reject]]:
        labels, record_indices, rejects = [], [], []
        for index, record in enumerate(records):
            decoded = self._decoder.decode_labels([record.value])
            labels += decoded.labels
            record_indices += [index] * len(decoded.labels)
            rejects += [reject._replace(record=index) for reject in decoded.rejects]
        summary = msgspec.structs.replace(self._snapshot.summary)
        secret = self._settings.secret_key or ""
        corrections, refused = self._corrections.learn(self.base, labels, summary, secret)
        summary.unreadable += len(rejects)
        if refused:
            summary.refused, summary.refused_at = summary.refused + len(refused), int(time.time())
            log.warning("%d labels refused as harmful; see `broadstreet status`", len(refused))
        next_offsets = {record.partition: record.offset + 1 for record in records}
        offsets = self._snapshot.get_offsets(self._topic_id) | next_offsets
        rejects += [Reject(record_indices[index], *_HARMFUL) for index in refused]
        return (
            Snapshot.create(offsets, summary, corrections.encode(), self._topic_id),
            corrections,
            rejects,
        )

    async def _publish_rejections(self) -> None:
        if not (values := self._pending_rejections):
            return
        topic = self._settings.topic("rejects")
        async with clients.open_producer(self._settings, **PRODUCER_OPTIONS) as producer:
            await asyncio.gather(*[await producer.send(topic, value) for value in values])
            self._pending_rejections = []

    def _report_rate(self, correction_store: CorrectionStore) -> None:
        self._drift_checked_at = time.monotonic()
        if sample := self._drift_monitor.read():
            rate, baseline = sample
            if baseline is not None:
                log.warning("flagged posts moved from %.1f to %.1f in 1,000", baseline, rate)
            correction_store.report_rate(rate, baseline, int(time.time()))


async def _has_reached(consumer: Any, end_offsets: dict[Any, int]) -> bool:
    return all(
        [await consumer.position(partition) >= end for partition, end in end_offsets.items()]
    )


def _encode_rejection(record: Any, reject: Reject) -> bytes:
    origin = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
    return msgspec.json.encode(Rejection(reason=reject.reason, detail=reject.detail, **origin))
