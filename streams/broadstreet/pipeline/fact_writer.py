"""The ingest step that writes a batch's facts, area rows and follows to Redis."""

from collections.abc import Sequence

import numpy as np

from broadstreet.areas import AreaAggregator
from broadstreet.pipeline.fact_extraction import ExtractedFacts
from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.privacy.revisions import encode_replacements
from broadstreet.schema.records import Follow, Notice, Posts
from broadstreet.store.connection import ScriptCall, Store
from broadstreet.store.follow_graph import FollowGraph
from broadstreet.store.journal import JournalEntry, pack_facts
from broadstreet.store.windows import WindowStore
from broadstreet_models.digests import DigestCache
from broadstreet_models.exposure.tombstones import WITHDRAWAL


class FactWriter:
    """Every write is idempotent, so a batch may be written again after a crash."""

    def __init__(self, store: Store, aggregator: AreaAggregator, digest_cache: DigestCache) -> None:
        self._store, self._aggregator = store, aggregator
        self._windows, self._graph = WindowStore(store), FollowGraph(store)
        self._pseudonymizer = Pseudonymizer(store.settings)
        self._digest_cache = digest_cache

    def build_add_calls(self, posts: ExtractedFacts, entry: JournalEntry) -> list[ScriptCall]:
        """Add the facts of `posts` to `entry`, and return the calls for `write_posts`."""
        user_digests = self._digest_cache.compute_digests(posts.facts.user)
        entry.facts, entry.user_digests = pack_facts(posts.facts), user_digests.tobytes()
        return [
            *self._windows.build_add_calls(posts.facts, user_digests),
            *self._aggregator.build_add_calls(posts.area_rows),
        ]

    def write_posts(
        self, add_calls: Sequence[ScriptCall], notices: Sequence[Notice], entry: JournalEntry
    ) -> None:
        """Run `add_calls`, and apply `notices`, whose withdrawals are in `entry`."""
        self._store.run_scripts(*add_calls, *self._aggregator.build_withdraw_calls(notices))
        # This also reaches the visits that are too old for any worker's index.
        withdrawals = np.frombuffer(entry.withdrawals, WITHDRAWAL)
        self._windows.remove_withdrawn(entry.withdrawal_users, withdrawals)

    def write_revisions(self, revised: Posts, entry: JournalEntry) -> None:
        """Withdraw what the `revised` posts replace: from the area counts, and through `entry`."""
        if not len(revised):
            return
        self._store.run_scripts(self._aggregator.build_revise_call(revised))
        if not self._store.settings.aggregate_only:
            users, rows = encode_replacements(revised, self._pseudonymizer)
            entry.withdrawal_users += users
            entry.withdrawals += rows.tobytes()

    def write_follows(self, follows: Sequence[Follow]) -> list[str]:
        """Apply `follows`, which hold real ids, and return the stored ids of their users."""
        if not follows:
            return []
        users = self._pseudonymizer.get_stored_ids([user for each in follows for user in each[:2]])
        active = [follow.active for follow in follows]
        self._graph.apply(list(map(Follow, users[::2], users[1::2], active, strict=True)))
        return list(set(users))
