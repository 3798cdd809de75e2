"""Friendships between users who are identified by their ids."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from broadstreet_models.arrays import Ints


class Friendships(NamedTuple):
    """Each mutual friendship once, as indexes in `users`."""

    users: list[str]
    first: Ints
    second: Ints

    def drop_isolated_users(self) -> Friendships:
        """Return the same friendships, without the users who have no friend."""
        has_friend = np.zeros(len(self.users), np.bool_)
        has_friend[self.first] = has_friend[self.second] = True
        new_index = np.cumsum(has_friend) - 1
        users = list(compress(self.users, has_friend.tolist()))
        return Friendships(users, new_index[self.first], new_index[self.second])
