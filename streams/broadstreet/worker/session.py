"""A worker's session: one lease and one index, which last across rebalances until an error.

The next session loads its state from Redis, as a new worker does. There is no other recovery path.
"""

import asyncio
import logging
from contextlib import suppress

from broadstreet.core.concurrency import run_in_thread, run_until_first_completes
from broadstreet.schema.partitions import InputPartition
from broadstreet.store.errors import REDIS_ERRORS
from broadstreet.worker.assignment import Assignment
from broadstreet.worker.context import SessionContext
from broadstreet.worker.recovery import StageLoader
from broadstreet.worker.topology import build_app

log = logging.getLogger(__name__)

_CLAIM_INTERVAL_S = 0.1
_REBALANCE_TIMEOUT_FACTOR = 3  # times `session_seconds`; others may be waiting for the lease


class Session:
    def __init__(self, context: SessionContext) -> None:
        self._context = context
        self._store, self._lease, self._kafka, _, self._health = context
        self._owned = Assignment([], [])  # leased, and in the index
        self.is_drained = False

    async def run(self, partitions: list[InputPartition], *, until_drained: bool) -> None:
        """Process `partitions`, and then each later assignment.

        Returns when a rebalance times out or, with `until_drained`, when `is_drained` is true.
        """
        await run_in_thread(self._lease.claim, [])
        try:
            await run_until_first_completes(
                self._lease.keep_alive(), self._process_assignments(partitions, until_drained)
            )
        finally:
            with suppress(*REDIS_ERRORS):
                await run_in_thread(self._lease.release)

    async def _process_assignments(
        self, partitions: list[InputPartition], until_drained: bool
    ) -> None:
        consumer, offset_reader, _ = self._kafka
        timeout_s = _REBALANCE_TIMEOUT_FACTOR * self._store.settings.session_seconds
        loader = await run_in_thread(StageLoader, self._context)
        while True:
            existing = await offset_reader.refresh_partitions()
            assignment = Assignment.from_partitions(partitions, existing)
            await self._release_unassigned(assignment, loader)
            if await self._claim_assignment(assignment):
                await self._run_topology(assignment, loader, until_drained)
            if self.is_drained:
                return
            self._health.not_ready_reason = "waiting for partitions"
            try:
                partitions = await asyncio.wait_for(consumer.wait_for_assignment(), timeout_s)
            except TimeoutError:
                return

    async def _release_unassigned(self, assignment: Assignment, loader: StageLoader) -> None:
        """Release what `assignment` lacks. This precedes any claim, so workers cannot deadlock."""
        previous, self._owned = self._owned, self._owned.intersect(assignment)
        await run_in_thread(self._lease.claim, self._owned.lease_names)
        if self._owned.shards != previous.shards:
            await loader.retain_shards(self._owned.shards)

    async def _claim_assignment(self, assignment: Assignment) -> bool:
        """Wait until the lease covers `assignment`. Return False if it is revoked first."""
        while not self._kafka.consumer.is_revoked:
            if await run_in_thread(self._lease.claim, assignment.lease_names):
                return True
            self._health.not_ready_reason = "waiting for another worker's lease"
            await asyncio.sleep(_CLAIM_INTERVAL_S)
        return False

    async def _run_topology(
        self, assignment: Assignment, loader: StageLoader, until_drained: bool
    ) -> None:
        self._health.not_ready_reason = "loading shards"
        added_shards = [shard for shard in assignment.shards if shard not in self._owned.shards]
        stages, maintenance = await loader.load_stages(
            assignment, added_shards, follow_wall_clock=not until_drained
        )
        self._owned = assignment
        name = self._store.settings.prefix
        app = build_app(name, stages, maintenance, until_drained=until_drained)
        self._health.set_ready()
        fields = {
            "partitions": list(map(str, assignment.partitions)),
            "shards": assignment.shards,
            "loaded_shards": added_shards,
        }
        log.info("Working on %d partitions", len(assignment.partitions), extra={"fields": fields})
        await app.run()
        if not self._kafka.consumer.is_revoked:
            await maintenance.area_job.run()
            await maintenance.forecast_job.run()
            self.is_drained = True
