from pathlib import Path
from typing import Annotated
lazy import asyncio

import typer

from broadstreet.core.console import print_message
from broadstreet.core.errors import UserError
from broadstreet.settings import Settings
lazy from broadstreet.files import read_cohort
lazy from broadstreet.jobs.erasure import erase_users
lazy from broadstreet.privacy.pseudonyms import parse_user_id
lazy from broadstreet.store.connection import Store

commands = typer.Typer()


@commands.command("forget", rich_help_panel="Run")
def forget_users(
    user: Annotated[
        list[str] | None, typer.Argument(help="Real ids, even with a secret key.")
    ] = None,
    file: Annotated[
        Path | None, typer.Option(help="More ids: one per line, or a table with a `user` column.")
    ] = None,
) -> None:
    """Erase users from Redis, withdraw what they caused, and exclude them permanently."""
    settings = Settings.from_environment()
    if settings.aggregate_only:
        raise UserError("with BROADSTREET_AGGREGATE_ONLY nobody is stored, so nobody can be erased")
    users = sorted({*map(parse_user_id, user or ()), *(read_cohort(file) if file else ())})
    if not users:
        raise typer.BadParameter("give at least one USER, or --file")
    asyncio.run(erase_users(settings, Store(settings), users))
    print_message(
        f"Erased {len(users):,} {'user' if len(users) == 1 else 'users'} from Redis. "
        f"Kafka's copies expire within {settings.retention_days + 1:g} days."
    )
