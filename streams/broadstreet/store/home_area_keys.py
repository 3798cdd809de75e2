"""The keys of `home_areas`, apart from it so that a lookup imports no numpy."""

from broadstreet.store.connection import Store
from broadstreet_models.digests import compute_digest

BUCKET_COUNT = 16
PAGE_COUNT = 4


def format_bucket_keys(store: Store, bucket: int) -> list[str]:
    """Return the key of the version of `bucket`, followed by those of its pages."""
    tag = f"{{home{bucket}}}"
    return [store.format_key("homes", tag, part) for part in ("stamp", *range(PAGE_COUNT))]


def has_home_area(store: Store, user: str) -> bool:
    """Return whether a home area is stored for `user`."""
    digest = compute_digest(user)
    _, *pages = store.client.mget(format_bucket_keys(store, digest % BUCKET_COUNT))
    return any(digest.to_bytes(8, "little", signed=True) in page for page in pages if page)
