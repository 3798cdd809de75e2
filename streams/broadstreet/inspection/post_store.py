"""The posts of some files as numeric rows, without repeats and withdrawn posts."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from broadstreet.decoding.locations import compute_point_keys
from broadstreet.files.cohort_reader import CohortReader
from broadstreet.files.read_context import ReadContext
from broadstreet.inspection.disk_partitions import DiskPartitions
from broadstreet.privacy.post_ids import encode_post_ids
from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.privacy.withdrawal_notices import encode_withdrawals
from broadstreet.schema.records import Notice, Posts
from broadstreet.settings import Settings
from broadstreet_models.arrays import Bools, Ints, Records, hash_values
from broadstreet_models.exposure import tombstones
from broadstreet_models.grid import compute_cells

POST = np.dtype(
    [
        *(
            (name, np.int64)
            for name in ("row", "user", "post", "revision", "time", "cell", "point")
        ),
        *((name, np.bool_) for name in ("visit", "sick", "unscored")),
    ]
)
"""`row` counts the posts that were read. `user` is a hash. `post` is negative if it had no id."""

_UNKEYED = Pseudonymizer(Settings())


class PostStore:
    """Stores posts on disk, partitioned by user. Dropped posts are counted in `context`."""

    def __init__(self, directory: Path, context: ReadContext, settings: Settings) -> None:
        self._context, self._settings = context, settings
        self.reader = CohortReader(context, settings)
        self._posts = DiskPartitions(directory, POST, "user")
        self._withdrawals = tombstones.Withdrawals()
        self.row_count = 0

    def read_files(self, paths: Sequence[Path], classify: Callable[[Posts], Bools]) -> None:
        """Read `paths`. `classify` gets every post, in row order, and returns which are sick."""
        for path in paths:
            for posts, notices in self.reader.read_posts(path):
                self._add_notices(notices)
                if len(posts := self._drop_future_posts(posts)):
                    self._posts.add(self._encode_posts(posts, classify(posts)))

    def partition_by_user(self) -> Iterator[Records]:
        """Yield distinct posts, with all of a user's posts in one partition. Call it once."""
        for partition in self._posts.read_partitions():
            distinct = _keep_last_versions(partition)
            self._add_count("repeat", len(partition) - len(distinct))
            if len(posts := self._apply_notices(distinct)):
                yield posts

    def _drop_future_posts(self, posts: Posts) -> Posts:
        future = posts.time > time.time() + self._settings.skew_minutes * 60
        if not (count := int(future.sum())):
            return posts
        self._context.rejected["future"] += count
        self._context.used_count -= count
        return posts.take(np.flatnonzero(~future))

    def _encode_posts(self, posts: Posts, sick: Bools) -> Records:
        rows, visit = np.zeros(len(posts), POST), posts.visit
        lat, lon = posts.lat[visit], posts.lon[visit]
        rows["row"] = np.arange(self.row_count, self.row_count + len(posts))
        self.row_count += len(posts)
        rows["user"], rows["time"] = hash_values(posts.user), posts.time
        rows["revision"] = posts.revision
        rows["visit"], rows["sick"] = visit, sick
        rows["unscored"] = (posts.verdict < 0) & ~posts.english
        rows["cell"][visit] = compute_cells(lat, lon, self._settings.cell_m)
        rows["point"][visit] = compute_point_keys(lat, lon)
        rows["post"] = encode_post_ids(posts.id, posts.user, _UNKEYED)
        if not all(posts.id):
            contents = zip(posts.time.tolist(), posts.text, rows["point"].tolist(), strict=True)
            has_id = np.fromiter(map(bool, posts.id), np.bool_, len(posts))
            rows["post"] = np.where(has_id, rows["post"], hash_values(list(contents)) | (-1 << 63))
        return rows

    def _add_notices(self, notices: Sequence[Notice]) -> None:
        if not notices:
            return
        users = [notice.user for notice in notices]
        self._withdrawals.add(encode_withdrawals(notices, users, hash_values(users), _UNKEYED)[1])
        self._add_count("notice", len(notices))

    def _apply_notices(self, posts: Records) -> Records:
        user, post, times = posts["user"], posts["post"], posts["time"]
        self._withdrawals.extend_scrubs(user, post, times)
        deleted = self._withdrawals.find_covered(user, post, np.zeros(len(posts), np.bool_), times)
        scrubbed = self._withdrawals.find_covered(user, post, posts["visit"], times) & ~deleted
        posts["visit"] &= ~scrubbed
        self._add_count("withdrawn", int(deleted.sum()))
        self._add_count("point:scrubbed", int(scrubbed.sum()))
        return posts[~deleted] if deleted.any() else posts

    def _add_count(self, name: str, count: int) -> None:
        if count:
            self._context.counts[name] += count


def _keep_last_versions(posts: Records) -> Records:
    """Keep the highest revision of each id in `posts`. Among equal ones, a sick verdict wins."""
    key = posts["user"] ^ posts["post"]
    ordered = np.sort(key)
    if (ordered[1:] != ordered[:-1]).all():
        return posts
    order = np.lexsort((posts["visit"], posts["time"], posts["sick"], posts["revision"], key))
    last: Ints = order[np.append(ordered[1:] != ordered[:-1], True)]
    return posts.take(last)
