"""Reading the job's input files. Users outside the cohort are excluded."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress
from pathlib import Path

import numpy as np

from broadstreet.core.errors import UserError
from broadstreet.files import read_cohort
from broadstreet.files.follow_graph import load_follows
from broadstreet.files.lookup_tables import read_homes
from broadstreet.files.read_context import ReadContext, get_display_name
from broadstreet.friends.dataset import InputFiles, KnownHomes
from broadstreet.friends.job import JobConfig
from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.settings import Settings
from broadstreet_models.friends.friendships import Friendships
from broadstreet_models.friends.home_areas import convert_to_cartesian
from broadstreet_models.friends.regions import encode_places
lazy from broadstreet.friends.author_features import read_author_features


def read_files(config: JobConfig, settings: Settings, read_context: ReadContext) -> InputFiles:
    """Read the files in `config`. Ids become stored ids if the graph is in Redis.

    Raises `UserError` for a file with no usable row.
    """
    cohort = read_cohort(Path(settings.cohort)) if settings.cohort else None
    pseudonymizer = Pseudonymizer(settings.replace(secret_key=None) if config.follows else settings)
    friendships = homes = features = None
    if config.follows:
        with _require_rows(read_context, config.follows):
            graph = load_follows(config.follows, read_context, cohort)
        friendships = Friendships(graph.users, *graph.get_mutual_edges()).drop_isolated_users()
    if config.homes:
        with _require_rows(read_context, config.homes):
            homes = _read_known_homes(config.homes, read_context)
        homes = homes._replace(users=pseudonymizer.get_stored_ids(homes.users))
    if config.posts:
        with _require_rows(read_context, *config.posts):
            features = read_author_features(
                config.posts, read_context, settings, cohort, pseudonymizer
            )
    return InputFiles(friendships, homes, features)


@contextmanager
def _require_rows(read_context: ReadContext, *paths: Path) -> Iterator[None]:
    """Raise `UserError` if the block reads no usable row from `paths`."""
    used, examples = read_context.used_count, len(read_context.examples)
    yield
    if read_context.used_count == used:
        cause = next(
            iter(read_context.examples[examples:]), ", ".join(map(get_display_name, paths))
        )
        raise UserError(f"no row was usable in {cause}")


def _read_known_homes(path: Path, read_context: ReadContext) -> KnownHomes:
    users, lat, lon, places = read_homes(path, read_context)
    is_named_place = np.isnan(lat)
    if not is_named_place.all() or not users:
        return KnownHomes(
            list(compress(users, ~is_named_place)),
            convert_to_cartesian(lat[~is_named_place], lon[~is_named_place]),
        )
    _, first_rows, place_indexes = np.unique(
        np.array([place.strip().casefold() for place in places], object), True, True
    )
    return KnownHomes(
        users, encode_places(place_indexes), [places[first].strip() for first in first_rows]
    )
