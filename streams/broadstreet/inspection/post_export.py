"""Exporting each distinct usable post in the plain format."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np

from broadstreet.files.jsonl_encoder import (
    encode_lines,
    format_times,
    list_verdicts,
    mask_with_none,
)
from broadstreet.files.read_context import ReadContext
from broadstreet.files.spool import Spool
from broadstreet.inspection.post_store import PostStore
from broadstreet.schema.records import Posts
from broadstreet.settings import Settings
from broadstreet_models.arrays import Bools

_DROPPED, _WITHOUT_POINT, _WITH_POINT = range(3)


class _ExportedPost(msgspec.Struct, gc=False, omit_defaults=True):
    id: str | None = None
    user: str | None = None
    time: str | None = None
    text: str | None = None
    lat: float | None = None
    lon: float | None = None
    sick: bool | None = None


class PostExporter:
    """Spools posts to disk until every repeat, edit and notice is known."""

    def __init__(self, directory: Path, context: ReadContext, settings: Settings) -> None:
        self._store, self._spool = (
            PostStore(directory, context, settings),
            Spool(directory / "listed"),
        )

    def read_files(self, paths: Sequence[Path]) -> None:
        """Read the posts and notices in the files `paths`."""
        self._store.read_files(paths, self._spool_posts)
        self._row_states = np.full(self._store.row_count, _DROPPED, np.int8)
        for posts in self._store.partition_by_user():
            self._row_states[posts["row"]] = np.where(posts["visit"], _WITH_POINT, _WITHOUT_POINT)

    def export_lines(self) -> Iterator[bytes]:
        """Yield batches of JSON Lines, in file order."""
        row_count = 0
        for batch in self._spool.read_batches():
            states = self._row_states[row_count : row_count + len(batch)].tolist()
            row_count += len(batch)
            kept = [
                line if state == _WITH_POINT or b',"lat":' not in line else _remove_point(line)
                for line, state in zip(batch, states, strict=True)
                if state != _DROPPED
            ]
            yield b"\n".join([*kept, b""])

    def _spool_posts(self, posts: Posts) -> Bools:
        ids = [post or None for post in posts.id]
        lat, lon = mask_with_none(posts.lat, posts.visit), mask_with_none(posts.lon, posts.visit)
        columns = (
            ids,
            posts.user,
            format_times(posts.time),
            posts.text,
            lat,
            lon,
            list_verdicts(posts),
        )
        self._spool.add(encode_lines(list(map(_ExportedPost, *columns, strict=True))))
        return np.zeros(len(posts), np.bool_)


def _remove_point(line: bytes) -> bytes:
    post = msgspec.json.decode(line, type=_ExportedPost)
    post.lat = post.lon = None
    return msgspec.json.encode(post)
