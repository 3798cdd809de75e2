"""The job's input from files and from Redis, with one index for each user."""

from collections.abc import Iterable, Sequence, Set
from itertools import repeat
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from broadstreet_models.arrays import Floats, Ints, Records
from broadstreet_models.friends import home_areas
from broadstreet_models.friends.friendships import Friendships
from broadstreet_models.friends.graph import FriendGraph
lazy from broadstreet_models.friends.local_words import WordCounts


class KnownHomes(NamedTuple):
    """The homes from one source."""

    users: list[str]
    points: Floats  # as `HomeMap` takes them
    places: list[str] | None = None  # if the points stand for named places

    @classmethod
    def from_home_areas(cls, users: Sequence[str], user_keys: Ints, homes: Records) -> KnownHomes:
        """Return the homes of those `users` whose `user_keys` are in `homes`, of dtype HOME."""
        rows, is_found = home_areas.find_users(homes, user_keys)
        lat, lon = home_areas.compute_centers(homes[rows[is_found]])
        points = home_areas.convert_to_cartesian(lat, lon)
        return cls([users[index] for index in np.flatnonzero(is_found).tolist()], points)


class AuthorFeatures(NamedTuple):
    """What is derived from files of posts."""

    authors: list[str]
    words: WordCounts  # by index in `authors`
    homes: KnownHomes  # from the authors' visits


class InputFiles(NamedTuple):
    """The contents of the input files."""

    friendships: Friendships | None = None
    homes: KnownHomes | None = None
    author_features: AuthorFeatures | None = None


class Dataset(NamedTuple):
    """Everything that labeling reads."""

    users: list[str]  # sorted, so that the order of rows in a file changes no label
    graph: FriendGraph
    points: Floats
    places: list[str] | None
    words: csr_array | None


def build_dataset(
    friendships: Friendships,
    input_files: InputFiles,
    stream_homes: KnownHomes | None = None,
    excluded_users: Set[str] = frozenset(),
) -> Dataset:
    """Merge the sources. Given homes take precedence over `stream_homes`, and those over posts'.

    Named places cannot be compared with positions, so they are used alone. Authors in
    `excluded_users` get no index.
    """
    features, given_homes = input_files.author_features, input_files.homes
    places = given_homes.places if given_homes else None
    authors = set(features.authors) - excluded_users if features else set()
    users = sorted({*friendships.users, *authors})
    index_by_user = {user: index for index, user in enumerate(users)}

    def find_indexes(names: Iterable[str]) -> Ints:
        return np.fromiter(map(index_by_user.get, names, repeat(-1)), np.int64)

    new_indexes = find_indexes(friendships.users)
    graph = FriendGraph.from_pairs(
        len(users), new_indexes[friendships.first], new_indexes[friendships.second]
    )
    points = np.full((len(users), 3), np.nan)
    from_visits = () if places else (features.homes if features else None, stream_homes)
    for source in filter(None, (*from_visits, given_homes)):
        rows = find_indexes(source.users)
        points[rows[rows >= 0]] = source.points[rows >= 0]
    words = None
    if features:
        words = features.words.build_matrix(find_indexes(features.authors), len(users))
    return Dataset(users, graph, points, places, words)
