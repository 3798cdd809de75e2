"""Excluding the users who are outside the cohort, or who have asked to be forgotten."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from broadstreet.privacy.cohort import CohortFilter
from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.privacy.withdrawal_notices import encode_withdrawals
from broadstreet.schema.records import Notice
from broadstreet.store.checkpoint import Checkpoint
from broadstreet.store.journal import Journal, JournalEntry
from broadstreet_models.arrays import Bools, is_member
from broadstreet_models.digests import DigestCache, compute_digests
from broadstreet_models.exposure.tombstones import FORGET, WITHDRAWAL


class ConsentFilter:
    """`cohort`, and the users that the methods take, are real ids."""

    def __init__(
        self, pseudonymizer: Pseudonymizer, cohort: frozenset[str] | None, digest_cache: DigestCache
    ) -> None:
        self._pseudonymizer, self._cohort = pseudonymizer, CohortFilter(cohort)
        self._forgotten_digests: set[int] = set()
        self._loaded_byte_count = 0
        self._digest_cache = digest_cache

    def refresh_forgotten(self, journal: Journal, checkpoint: Checkpoint) -> None:
        """Load from `journal` the erasures that `checkpoint` has added since the last call."""
        if checkpoint.forgotten_bytes > self._loaded_byte_count:
            self._forgotten_digests.update(journal.read_forgotten_digests(self._loaded_byte_count))
            self._loaded_byte_count = checkpoint.forgotten_bytes

    def is_in_cohort(self, users: Sequence[str]) -> Bools:
        """Return whether each of `users` is in the cohort."""
        return self._cohort.contains(users)

    def is_forgotten(self, users: list[str]) -> Bools:
        """Return whether each of `users` has been forgotten."""
        if not self._forgotten_digests:
            return np.zeros(len(users), np.bool_)
        digests = self._digest_cache.compute_digests(self._pseudonymizer.get_stored_ids(users))
        return is_member(digests, self._forgotten_digests)

    def process_notices(self, notices: Sequence[Notice]) -> JournalEntry:
        """Return the journal entry for `notices`. Users whom they forget are excluded from now."""
        if not (notices := self._cohort.filter_notices(notices)):
            return JournalEntry()
        is_new = ~self.is_forgotten([notice.user for notice in notices])
        entry = build_withdrawal_entry(list(compress(notices, is_new)), self._pseudonymizer)
        withdrawals = np.frombuffer(entry.withdrawals, WITHDRAWAL)
        self._forgotten_digests.update(withdrawals["user"][withdrawals["kind"] == FORGET].tolist())
        return entry


def build_withdrawal_entry(notices: Sequence[Notice], pseudonymizer: Pseudonymizer) -> JournalEntry:
    """Return the journal entry that applies `notices`, which hold real ids."""
    users = pseudonymizer.get_stored_ids([notice.user for notice in notices])
    user_digests = compute_digests(users)
    users, withdrawals = encode_withdrawals(notices, users, user_digests, pseudonymizer)
    return JournalEntry(withdrawal_users=users, withdrawals=withdrawals.tobytes())
