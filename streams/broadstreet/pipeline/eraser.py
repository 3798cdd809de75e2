"""The stage that erases forgotten users from Redis."""

from collections.abc import Iterable, Sequence

from broadstreet.core.concurrency import run_in_thread
from broadstreet.kafka.producer import BatchProducer
from broadstreet.pipeline.erasure_log import ErasureLog
from broadstreet.store.connection import Store
from broadstreet.store.forecast_state import erase_forecasts
from broadstreet.store.graph_erasure import GraphEraser
from broadstreet.store.home_areas import HomeAreaStore
from broadstreet.store.journal import Journal
from broadstreet.store.migration import copy_windows_to_history
from broadstreet.store.rebuild_record import RebuildRecord
from broadstreet.store.risk_view import remove_risk_keys
from broadstreet.store.shard_state import ShardStateStore
from broadstreet.store.shards import compute_shard
from broadstreet.store.windows import WindowStore
from broadstreet_models.digests import compute_digests


class Eraser:
    """Erases the users of the leased `shards`. The scorer removes their sick reports.

    After any error, discard it: the erasures stay pending in Redis.
    """

    def __init__(self, store: Store, producer: BatchProducer, shards: Sequence[int]) -> None:
        self._store, self._shards, self._log = store, shards, ErasureLog(store, producer)
        self._graph_eraser = GraphEraser(store, Journal(store).complete_erasures)

    async def recover_erasures(self) -> None:
        """Restore what erasure depends on, if Redis has lost it. Await this before scoring."""
        record = RebuildRecord(self._store)
        if self._store.is_cluster and (
            shards := await run_in_thread(record.filter_unreconciled, self._shards)
        ):
            # A cell's members are found through the history, which may have been on a lost node.
            await run_in_thread(copy_windows_to_history, self._store, shards)
        await self._log.synchronize_digests()

    def erase_users(self, users: Iterable[str]) -> None:
        """Erase those of `users` who are in the shards. This blocks.

        No change of theirs may be published afterwards, so call it between two publications.
        """
        owned_users = [user for user in users if compute_shard(user) in self._shards]
        if owned_users:
            windows, digests = WindowStore(self._store), compute_digests(owned_users)
            windows.remove_facts(windows.read_user_visits(owned_users))
            ShardStateStore(self._store).erase_users(owned_users)
            remove_risk_keys(self._store, owned_users)
            HomeAreaStore(self._store).erase_digests(digests)
            erase_forecasts(self._store, owned_users, digests)
            self._log.append_digests(digests.tolist())
            self._graph_eraser.erase_users(owned_users)

    def raise_background_error(self) -> None:
        """Raise the error of any erasure that has failed while waiting for the friends job."""
        self._graph_eraser.erase_users([])

    def wait_until_erased(self) -> None:
        """Block until a running friends job has also dropped the erased users."""
        self._graph_eraser.wait_until_erased()
