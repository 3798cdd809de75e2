"""Checking that `feed` has the privacy settings that the workers have stored."""

from contextlib import closing

from broadstreet.core.errors import UserError
from broadstreet.settings import Settings
from broadstreet.store.checkpoint import get_control_key
from broadstreet.store.config_compatibility import check_settings
from broadstreet.store.connection import Store
lazy from broadstreet.areas.config import load_layout


def check_worker_settings(settings: Settings) -> None:
    """Raise `UserError` if the stored settings require other records than `settings` produce.

    Otherwise real ids could reach an aggregate-only deployment, or posts count in the wrong area.
    """
    with closing(Store(settings)) as store:
        check_settings(store, "aggregate_only")
        if not settings.aggregate_only:
            return
        check_settings(store, "secret_key")
        stored = store.client.hget(get_control_key(store, "setup"), "areas")
    layout = load_layout(settings).fingerprint
    if stored and not stored.decode().startswith(f"{layout},"):
        raise UserError(
            f"the area layout is {layout} here but {stored.decode()} in the stored state. "
            "Use the workers' BROADSTREET_AREAS and BROADSTREET_AREA_M"
        )
