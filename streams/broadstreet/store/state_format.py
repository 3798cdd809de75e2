"""The format version of the Redis state."""

from broadstreet.store.checkpoint import get_control_key
from broadstreet.store.connection import Store

FORMAT = "2"
MIGRATABLE_FORMAT = "1"


def needs_migration(store: Store) -> bool:
    """Return whether the state has an earlier format, or its migration is incomplete."""
    stored_format, migrating = store.client.hmget(
        get_control_key(store, "setup"), "format", "migrating"
    )
    return stored_format == MIGRATABLE_FORMAT.encode() or migrating is not None
