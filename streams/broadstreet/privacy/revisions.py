"""Encoding revisions as the withdrawal of the versions that they replace."""

import numpy as np

from broadstreet.privacy.post_ids import encode_post_ids
from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.schema.records import Posts
from broadstreet_models.arrays import Records
from broadstreet_models.digests import compute_digests
from broadstreet_models.exposure.tombstones import REVISE, WITHDRAWAL, encode_revisions


def encode_replacements(revised: Posts, pseudonymizer: Pseudonymizer) -> tuple[list[str], Records]:
    """Return the stored user id and the REVISE row of each of the `revised` posts."""
    users = pseudonymizer.get_stored_ids(revised.user)
    rows = np.empty(len(users), WITHDRAWAL)
    rows["kind"], rows["user"] = REVISE, compute_digests(users)
    rows["post"] = encode_revisions(
        encode_post_ids(revised.id, users, pseudonymizer), revised.revision
    )
    return users, rows
