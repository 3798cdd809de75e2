"""A worker's life cycle: load, run sessions, retry after transient errors, and stop."""

import asyncio
import logging
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from broadstreet import web
from broadstreet.areas import compute_fingerprint
from broadstreet.core.concurrency import run_in_thread, run_until_first_completes
from broadstreet.kafka.clients import KafkaUnavailableError
from broadstreet.kafka.topics import ensure_topics
from broadstreet.settings import Settings
from broadstreet.store import config_compatibility, data_loss_detection
from broadstreet.store.connection import Store
from broadstreet.store.errors import REDIS_ERRORS, RedisUnavailableError, translate_redis_error
from broadstreet.store.lease import Lease
from broadstreet.worker.context import SessionContext
from broadstreet.worker.health import Health
from broadstreet.worker.kafka_clients import KafkaClients, open_kafka_clients
from broadstreet.worker.process_tuning import tune_allocator, tune_process
from broadstreet.worker.resources import WorkerResources
from broadstreet.worker.session import Session

log = logging.getLogger(__name__)

_MIN_BACKOFF_S, _MAX_BACKOFF_S = 0.1, 2.0
_MAX_THREADS = 32  # with asyncio's 5 on one CPU, slow timers would delay the lease's renewal


class Worker:
    """Retries after transient errors. A permanent one raises `UserError`, and a bug propagates."""

    def __init__(
        self, settings: Settings, resources: WorkerResources | None = None, *, adopt: bool = False
    ) -> None:
        """Without `resources`, the worker loads them itself, while the probes already respond."""
        self._settings, self._preloaded_resources, self._adopt = settings, resources, adopt
        self._id = uuid.uuid4().hex
        self._backoff_s, self._ready_count = _MIN_BACKOFF_S, 0
        self.health = Health(settings.session_seconds)

    async def serve(self, on_listening: Callable[[str], object] | None = None) -> None:
        """Run, and serve the page and probes, until cancelled. `on_listening` gets the URL."""
        await run_until_first_completes(
            web.serve(self._settings, self.health, on_listening), self.run()
        )

    async def run(self, *, until_drained: bool = False) -> None:
        """Run until cancelled or, with `until_drained`, until every record is scored."""
        tune_allocator()
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_MAX_THREADS))
        settings = self._settings
        self._resources = resources = self._preloaded_resources or await run_in_thread(
            WorkerResources, settings
        )
        model = resources.learning.base.compute_fingerprint()
        self._config = config_compatibility.WorkerConfig(
            settings, compute_fingerprint(settings), model, resources.cohort, adopt=self._adopt
        )
        tune_process()
        await run_until_first_completes(
            resources.learning.run(), self._run_with_retries(until_drained)
        )

    async def _run_with_retries(self, until_drained: bool) -> None:
        while True:
            try:
                # A worker with incompatible settings must fail before it causes a rebalance.
                await run_in_thread(lambda: self._open_store().close())
                await ensure_topics(self._settings)
                await self._resources.learning.ready.wait()
                return await self._run_sessions(until_drained)
            except (KafkaUnavailableError, *REDIS_ERRORS) as error:
                await self._back_off(error)

    async def _run_sessions(self, until_drained: bool) -> None:
        health = self.health
        async with open_kafka_clients(self._settings) as kafka:
            try:
                while True:
                    try:
                        if await self._run_session(kafka, until_drained):
                            return
                    except REDIS_ERRORS as error:
                        await self._back_off(error)
            finally:
                health.not_ready_reason = health.not_ready_reason or "disconnecting from Kafka"

    async def _run_session(self, kafka: KafkaClients, until_drained: bool) -> bool:
        """Wait for an assignment, run one session, and return whether it drained the input."""
        self.health.not_ready_reason = self.health.not_ready_reason or "waiting for partitions"
        partitions = await kafka.consumer.wait_for_assignment()
        with closing(await run_in_thread(self._open_store)) as store:
            lease = Lease(store, self._id, self._config.fields)
            session = Session(SessionContext(store, lease, kafka, self._resources, self.health))
            await session.run(partitions, until_drained=until_drained)
            return session.is_drained

    def _open_store(self) -> Store:
        store = data_loss_detection.open_worker_store(self._settings)
        try:
            self._config.register(store)
        except BaseException:
            store.close()
            raise
        return store

    async def _back_off(self, error: Exception) -> None:
        """Sleep before the next attempt, or raise `UserError` if `error` is permanent."""
        if isinstance(error, REDIS_ERRORS):
            error = translate_redis_error(self._settings, error)
            if not isinstance(error, RedisUnavailableError):
                raise error from None
        if self.health.ready_count != self._ready_count:  # it has been ready since the last error
            self._backoff_s, self._ready_count = _MIN_BACKOFF_S, self.health.ready_count
        log.warning("%s. Trying again in %.1f s", error, self._backoff_s)
        self.health.not_ready_reason = str(error)
        self.health.restart_count += 1
        await asyncio.sleep(self._backoff_s)
        self._backoff_s = min(2 * self._backoff_s, _MAX_BACKOFF_S)
