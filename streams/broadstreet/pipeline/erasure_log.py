"""The compacted `erasures` topic, which keeps forgotten users' digests if Redis is lost."""

import logging
from collections.abc import Collection

import msgspec

from broadstreet.core.concurrency import run_in_thread
from broadstreet.core.errors import UserError
from broadstreet.kafka import clients
from broadstreet.kafka.consumer import list_partitions
from broadstreet.kafka.producer import BatchProducer
from broadstreet.kafka.tail import tail_topic
from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.schema.events import Erasure
from broadstreet.store.config_compatibility import read_key_fingerprint
from broadstreet.store.connection import Store
from broadstreet.store.erasures import restore_erasures

log = logging.getLogger(__name__)


class ErasureLog:
    """Await `synchronize_digests` before ingesting or scoring anything."""

    def __init__(self, store: Store, producer: BatchProducer) -> None:
        self._store, self._producer = store, producer
        self._key_fingerprint = Pseudonymizer(store.settings).key_fingerprint
        self._topic_exists = False

    async def synchronize_digests(self) -> None:
        """Give Redis and the topic each the digests that only the other holds.

        Only logs a warning if the topic is missing, as when this Kafka user may not create it.
        """
        settings = self._store.settings
        if settings.aggregate_only:
            return
        topic = settings.topic("erasures")
        async with clients.open_consumer(settings) as consumer:
            self._topic_exists = bool(await list_partitions(consumer, topic))
        if not self._topic_exists:
            log.warning("%s is missing, so erasures will not outlast the loss of Redis", topic)
            return
        batches = [values async for values in tail_topic(settings, "erasures", follow=False)]
        erasures = [self._decode_erasure(value) for values in batches for value in values]
        stored = await run_in_thread(restore_erasures, self._store, set(map(_get_digest, erasures)))
        confirmed = {_get_digest(erasure) for erasure in erasures if erasure.key_fingerprint}
        await run_in_thread(self.append_digests, stored - confirmed)

    def append_digests(self, digests: Collection[int]) -> None:
        """Produce a record for each of `digests`, and block until Kafka has confirmed them."""
        if self._topic_exists and digests:
            # Before any worker has started, `forget` cannot tell whether its key is theirs.
            fingerprint = read_key_fingerprint(self._store)
            keys = [digest.to_bytes(8, signed=True).hex() for digest in digests]
            erasures = (Erasure(digest=key, key_fingerprint=fingerprint) for key in keys)
            values = list(map(msgspec.json.encode, erasures))
            self._producer.send_records("erasures", values, [key.encode() for key in keys])()

    def _decode_erasure(self, value: bytes) -> Erasure:
        topic = self._store.settings.topic("erasures")
        try:
            erasure = msgspec.json.decode(value, type=Erasure)
        except msgspec.DecodeError as error:
            raise UserError(f"{topic} holds a record that is not an erasure: {error}") from None
        if erasure.key_fingerprint not in (None, self._key_fingerprint):
            raise UserError(
                f"the fingerprint of BROADSTREET_SECRET_KEY is {self._key_fingerprint} here but "
                f"{erasure.key_fingerprint} in {topic}, so forgotten users would be admitted "
                "again. Use the earlier key, or another BROADSTREET_PREFIX"
            )
        return erasure


def _get_digest(erasure: Erasure) -> int:
    return int.from_bytes(bytes.fromhex(erasure.digest), signed=True)
