"""The output of `replay --clusters`."""

from typing import IO

import msgspec

from broadstreet.areas import AreaHistory
from broadstreet.store.connection import Store


def write_clusters(store: Store, file: IO[bytes]) -> None:
    """Write every cluster event in `store` to `file` as JSON Lines, in order of day."""
    events = AreaHistory(store.settings, store).read_clusters()
    file.write(msgspec.json.Encoder().encode_lines(events))
