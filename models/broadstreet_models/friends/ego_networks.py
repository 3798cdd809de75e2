"""A user's ego network: their friends, indexed from 0 as members, and the links among those.

With the user, who is linked to every member, this is the one-hop network that LPMA works on.
"""

import numpy as np

from broadstreet_models.arrays import Ints
from broadstreet_models.friends.graph import Int32s
from broadstreet_models.jit import kernel

_SEARCH_COST = 16  # one binary search costs about as much as reading this many friends


@kernel
def extract_ego_network(
    offsets: Ints, friends: Int32s, user: int, member_by_user: Int32s, links: Int32s
) -> tuple[Ints, Int32s]:
    """Return `starts` and `links`: member m is linked to `links[starts[m] : starts[m + 1]]`.

    `member_by_user` is a buffer with a zero for each user. `links` is reused if it is large enough.
    """
    members = friends[offsets[user] : offsets[user + 1]]
    for member in range(len(members)):
        member_by_user[members[member]] = member + 1
    starts = np.empty(len(members) + 1, np.int64)
    count = starts[0] = 0
    for member in range(len(members)):
        neighbors = friends[offsets[members[member]] : offsets[members[member] + 1]]
        if count + len(members) > len(links):
            links = _grow_buffer(links, count + len(members))
        if len(neighbors) > _SEARCH_COST * len(members):  # avoids scanning a hub's whole list
            count = _find_links_by_search(members, neighbors, links, count)
        else:
            for other in neighbors:
                links[count] = member_by_user[other] - 1
                count += member_by_user[other] > 0
        starts[member + 1] = count
    for friend in members:
        member_by_user[friend] = 0
    return starts, links


@kernel
def _find_links_by_search(members: Int32s, neighbors: Int32s, links: Int32s, count: int) -> int:
    """Append to `links` each of `members` that is in `neighbors`, and return the new `count`."""
    low = 0
    for member in range(len(members)):
        high = len(neighbors)
        while low < high:
            middle = (low + high) >> 1
            if neighbors[middle] < members[member]:
                low = middle + 1
            else:
                high = middle
        if low < len(neighbors) and neighbors[low] == members[member]:
            links[count] = member
            count += 1
    return count


@kernel
def _grow_buffer(links: Int32s, min_size: int) -> Int32s:
    """Return a copy of `links` with at least `min_size` elements."""
    grown = np.empty(2 * min_size, np.int32)
    for index in range(len(links)):
        grown[index] = links[index]
    return grown
