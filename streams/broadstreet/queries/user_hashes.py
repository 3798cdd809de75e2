"""The records that match the hashes of one user's id, for `export`.

The hashes are short, so another person's record can match by chance. It then names nobody either.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from broadstreet.areas.config import load_layout
from broadstreet.areas.rows import read_day_parts
from broadstreet.core.timestamps import format_time
from broadstreet.privacy.post_digests import PostDigester, hash_recent_authors
from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.store.area_counts import AreaStore
from broadstreet.store.checkpoint import read_checkpoint
from broadstreet.store.clusters import ClusterStore
from broadstreet.store.connection import Store
from broadstreet.store.quarantine import QuarantineStore
from broadstreet_models.areas.calendar import to_date
from broadstreet_models.areas.row_encoding import (
    BUCKET_SHIFT,
    Digests,
    encode_facts,
    get_areas,
    get_hours,
    get_syndromes,
    hash_sick_authors,
)
from broadstreet_models.syndromes import SYNDROME_NAMES


def export_hashed_records(store: Store, user: str) -> dict[str, Any]:
    """Return the records that match the real id `user`."""
    author = PostDigester(store.settings).digest_authors([user])
    days = ClusterStore(store).find_sick_author_days(hash_sick_authors(author).item())
    return {
        "area_posts": list(_export_area_posts(store, author)),
        "area_sick_days": [to_date(day).isoformat() for day in days],
        "recent_author_time": _export_recent_author_time(store, user),
    }


def _export_area_posts(store: Store, author: Digests) -> Iterator[dict[str, Any]]:
    """Yield the rows of the open days that `author` would have been given, deleted ones too."""
    area_store, layout = AreaStore(store), load_layout(store.settings)
    for day, status in area_store.read_statuses(area_store.read_days("open")).items():
        for facts, sick_authors in read_day_parts(area_store, day, status.chunk_counts, author[:0]):
            areas, hours, is_sick = get_areas(facts), get_hours(facts), (facts & 1).astype(np.bool_)
            syndromes = np.zeros_like(facts)
            syndromes[is_sick] = get_syndromes(sick_authors)
            expected = encode_facts(author, areas, day * 24 + hours, is_sick)
            without_bucket = expected & ((1 << BUCKET_SHIFT) - 1)  # as format 1 stored them
            (matches,) = np.nonzero((facts == expected) | (facts == without_bucket))
            for index in matches[np.argsort(hours[matches], kind="stable")]:
                yield {
                    "day": to_date(day).isoformat(),
                    "hour": hours.item(index) if areas[index] else None,
                    "area": layout.get_name(areas.item(index)) if areas[index] else None,
                    "sick": is_sick.item(index),
                    "syndrome": SYNDROME_NAMES[syndromes.item(index)] if is_sick[index] else None,
                }


def _export_recent_author_time(store: Store, user: str) -> str | None:
    """Return the time that the quarantine keeps for the 16-bit hash of `user`, if any."""
    [author_hash] = hash_recent_authors([user], Pseudonymizer(store.settings))
    recent = QuarantineStore(store).read_stream_state(read_checkpoint(store)).recent_authors
    return next(map(format_time, recent.time[recent.author == author_hash].tolist()), None)
