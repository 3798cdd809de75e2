"""The follow graph. Follows are not derived from posts, and do not expire.

`links:<user>` is a sorted set of other users, scored 1 if the user follows them, 2 if they follow
the user, and 3 if both, which makes them friends. Each follow is written on both sides.
"""

from collections.abc import Sequence
from itertools import batched, chain, compress, repeat
from typing import Any

import numpy as np

from broadstreet.schema.records import Follow
from broadstreet.store.connection import Store
from broadstreet.store.friend_labels import FriendLabels
from broadstreet.store.scan import scan_entries
from broadstreet_models.friends.friendships import Friendships

_FOLLOWS, _FOLLOWED = 1, 2
_USERS_PER_READ = 20_000
_MEMBERS_PER_READ = 5000


class FollowGraph:
    """Every method blocks, and is safe to retry after a partial failure."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._key_prefix = store.format_key("links", "")
        self._labels = FriendLabels(store)

    def apply(self, follows: Sequence[Follow]) -> None:
        """Store `follows`, including unfollows, in order. A self-follow is ignored."""
        latest = {(a, b): active for a, b, active in follows if a != b}
        changes: dict[tuple[str, str], tuple[int, int]] = {}
        for (follower, followee), active in latest.items():
            for pair, bit in ((follower, followee), _FOLLOWS), ((followee, follower), _FOLLOWED):
                mask, bits = changes.get(pair, (0, 0))
                changes[pair] = mask | bit, bits | bit * active
        if changes:
            users, others = zip(*changes, strict=True)
            masks, values = zip(*changes.values(), strict=True)
            self._store.run_per_key("links_apply", self._make_keys(users), others, masks, values)

    def read_friends(self, users: Sequence[str]) -> list[list[str]]:
        """Return the friends of each of `users`."""
        found = scan_entries(self._store, "ZSCAN", self._make_keys(users), "3")
        return [list(dict.fromkeys(entries.names)) for entries in found]

    def read_contacts(self, users: Sequence[str]) -> list[list[str]]:
        """Return, for each of `users`, the friends whose `sick_friends` counts that user."""
        contacts = self.read_friends(users)
        indexes = [index for index, friends in enumerate(contacts) if friends]
        if indexes:
            excluding_friends = self._labels.read_excluding_friends(
                [users[index] for index in indexes]
            )
            for index, excluding in zip(indexes, map(set, excluding_friends), strict=True):
                contacts[index] = [friend for friend in contacts[index] if friend not in excluding]
        return contacts

    def filter_contacts(self, user: str, candidates: Sequence[str]) -> list[str]:
        """Return the contacts of `user` among `candidates`, without reading the others."""
        contacts: list[str] = []
        for chunk in batched(candidates, _MEMBERS_PER_READ, strict=False):
            scores = self._store.client.zmscore(self._key_prefix + user, list(chunk))
            friends = list(compress(chunk, (score == _FOLLOWS | _FOLLOWED for score in scores)))
            excluding = self._labels.find_excluding_friends(user, friends)
            contacts += (friend for friend in friends if friend not in excluding)
        return contacts

    def count_friends(self, users: Sequence[str]) -> list[int]:
        """Return the number of friends of each of `users`."""
        return self._store.run_per_key("links_count", self._make_keys(users))

    def read_label_generation(self) -> int:
        """Return the number of the current generation of labels, or 0 if there is none."""
        return self._labels.read_generation()

    def count_labels(self, user: str) -> dict[str, Any]:
        """Return the counts of the friends of `user`, by label and by the label's source."""
        return self._labels.count_labels(user, self.read_friends([user])[0])

    def read_friendships(self) -> Friendships:
        """Return all friendships, without isolated users. The read is not atomic."""
        users = sorted(set(self._store.scan_key_suffixes("links")))
        index_by_user = {user: index for index, user in enumerate(users)}
        pairs = [np.empty((2, 0), np.int64)]
        for start in range(0, len(users), _USERS_PER_READ):
            friends = self.read_friends(users[start : start + _USERS_PER_READ])
            first = np.repeat(np.arange(start, start + len(friends)), list(map(len, friends)))
            second = np.fromiter(map(index_by_user.get, chain(*friends), repeat(-1)), np.int64)
            pairs.append(np.stack((first, second))[:, first < second])
        return Friendships(users, *np.concatenate(pairs, axis=1)).drop_isolated_users()

    def erase(self, user: str) -> bool:
        """Remove `user` from everyone's links and labels. Returns as `FriendLabels.erase` does."""
        user_keys = self._make_keys([user])
        [linked] = scan_entries(self._store, "ZSCAN", user_keys)
        self._store.run_per_key("entries_drop", self._make_keys(linked.names), args=("ZREM", user))
        self._store.run_per_key(
            "keys_unlink", user_keys
        )  # last, because a retry finds the other keys through it
        return self._labels.erase(user, linked.names)

    def _make_keys(self, users: Sequence[str]) -> list[str]:
        return [self._key_prefix + user for user in users]
