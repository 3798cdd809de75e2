"""Storing a graph and homes in Redis, and running the label job on them."""

from contextlib import nullcontext

import numpy as np

from broadstreet.friends.dataset import InputFiles
from broadstreet.friends.job import JobConfig, LabelJob
from broadstreet.friends.refresh import refresh_labels
from broadstreet.schema.records import Follow
from broadstreet.store.follow_graph import FollowGraph
from broadstreet.store.home_areas import HomeAreaStore
from broadstreet_models.digests import compute_digests
from broadstreet_models.friends.label_config import LabelConfig

NEW_YORK, BROOKLYN, LONDON = (40.758, -73.9855), (40.65, -73.95), (51.5133, -0.1366)


def store_friendships(store, pairs):
    """Store both follows of each of `pairs`."""
    FollowGraph(store).apply([Follow(*ends) for pair in pairs for ends in (pair, pair[::-1])])


def store_visits(store, day, point_by_user):
    """Store one visit on `day` for each user in `point_by_user`."""
    HomeAreaStore(store).add_visits(
        np.full(len(point_by_user), day),
        compute_digests(list(point_by_user)),
        *np.array(list(point_by_user.values())).T,
    )


def run_job(store, on_progress=lambda stage: None, *, lpma_only=False):
    """Run the job on `store`. `on_progress` is called with the stage's name at each step."""
    plan = JobConfig(LabelConfig(lpma_only=lpma_only))
    job = LabelJob(store.settings, plan, lambda name: nullcontext(lambda _: on_progress(name)))
    return refresh_labels(job, InputFiles())


def dump_stored_names(store):
    """Return every key under the prefix, and every member of a hash or sorted set."""
    names = []
    for key in map(store.format_key, store.scan_key_suffixes()):
        kind = store.client.type(key)
        names.append(key.encode())
        names += store.client.hkeys(key) if kind == b"hash" else []
        names += store.client.zrange(key, 0, -1) if kind == b"zset" else []
    return b"\n".join(names).decode()
