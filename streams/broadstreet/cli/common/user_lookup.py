"""The steps that every command about one user shares."""

from typing import Annotated

import typer

from broadstreet.cli.common.output import stdout
from broadstreet.core.errors import UserError
from broadstreet.settings import Settings
lazy from broadstreet.privacy.pseudonyms import Pseudonymizer, parse_user_id
lazy from broadstreet.store.config_compatibility import check_settings
lazy from broadstreet.store.connection import Store

UserArgument = Annotated[str, typer.Argument(help="A real id, even with a secret key.")]


def open_user_lookup(user: str, *setting_names: str) -> tuple[Store, str]:
    """Return the store and the stored id of `user`. `setting_names` must match the workers'."""
    settings = Settings.from_environment()
    if settings.aggregate_only:
        raise UserError("with BROADSTREET_AGGREGATE_ONLY nothing is stored about any user")
    store = Store(settings)
    check_settings(store, "secret_key", *setting_names)
    return store, Pseudonymizer(settings).get_stored_id(parse_user_id(user))


def print_unknown_user(user: str) -> None:
    """Say that nothing is stored for the real id `user`."""
    stdout.print(f"Nothing is stored for the id {user!r}.", soft_wrap=True)
