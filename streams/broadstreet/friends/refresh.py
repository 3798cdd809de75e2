"""Running the job on the graph in Redis, and publishing a new generation of labels."""

from contextlib import closing
from itertools import compress

import numpy as np

from broadstreet.core.errors import UserError
from broadstreet.friends.dataset import Dataset, InputFiles, KnownHomes, build_dataset
from broadstreet.friends.job import JobResult, LabelJob
from broadstreet.friends.label_diff import compare_labels
from broadstreet.queries import risk_queries
from broadstreet.store import config_compatibility
from broadstreet.store.connection import Store
from broadstreet.store.follow_graph import FollowGraph
from broadstreet.store.friend_job_lock import JobLock
from broadstreet.store.friend_label_writer import LabelWriter
from broadstreet.store.friend_labels import FriendLabels
from broadstreet.store.home_areas import HomeAreaStore
from broadstreet.store.journal import Journal
from broadstreet_models import grid
from broadstreet_models.digests import compute_digests
from broadstreet_models.friends import home_areas


def refresh_labels(job: LabelJob, input_files: InputFiles) -> JobResult:
    """Run `job` under the job lock. After any failure the previous labels remain current.

    Raises `JobLockError` if another job is running.
    """
    if job.settings.aggregate_only:
        raise UserError("with BROADSTREET_AGGREGATE_ONLY Redis holds no friends; give --follows")
    with closing(Store(job.settings)) as store:
        config_compatibility.check_settings(store, check_all=True)
        with JobLock(store) as lock:
            with job.stage("Reading Redis"):
                dataset = _read_dataset(store, input_files)
            labels, result = job.label_friends(dataset)
            lpma_only = job.config.label_config.lpma_only
            users, graph = dataset.users, dataset.graph
            with job.stage("Comparing") as on_progress:
                result.changes = compare_labels(
                    FriendLabels(store), users, graph, labels, lpma_only, on_progress
                )
            writer = LabelWriter(lock, users, graph, labels)
            with job.stage("Publishing") as on_progress:
                writer.write(on_progress)
            writer.publish(_build_summary(result, lpma_only))
    result.generation = lock.generation
    return result


def _read_dataset(store: Store, input_files: InputFiles) -> Dataset:
    """Combine the friendships, homes and visits in `store` with `input_files`."""
    friendships = FollowGraph(store).read_friendships()
    visitors, cells, times = risk_queries.read_visits(store)
    lat, lon = grid.compute_centers(cells, store.settings.cell_m)
    homes = home_areas.apply_visits(
        HomeAreaStore(store).read(), compute_digests(visitors), times, lat, lon
    )
    authors = input_files.author_features.authors if input_files.author_features else []
    users = friendships.users + authors
    forgotten = compress(
        authors, np.isin(compute_digests(authors), Journal(store).read_forgotten_digests())
    )
    stream_homes = KnownHomes.from_home_areas(users, compute_digests(users), homes)
    return build_dataset(friendships, input_files, stream_homes, excluded_users=set(forgotten))


def _build_summary(result: JobResult, lpma_only: bool) -> dict[str, int | str]:
    """Return the fields of the generation's summary, which `status` shows."""
    return {
        "method": "lpma" if lpma_only else "best",
        "users": result.users,
        "located": result.located,
        "local": sum(result.local.values()),
        "distant": sum(result.distant.values()),
    }
