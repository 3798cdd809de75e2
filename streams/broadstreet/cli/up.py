"""`up`: everything on this machine."""

from pathlib import Path
from typing import Annotated

import typer

from broadstreet.core.console import print_message
from broadstreet.settings import Settings
lazy from broadstreet.jobs.local_deployment import run_local_deployment
lazy from broadstreet.local.cache import get_user_directory

commands = typer.Typer()


@commands.command(rich_help_panel="Run")
def up(
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Where the servers keep their data.",
            show_default="~/.local/share/broadstreet",
        ),
    ] = None,
    worker: Annotated[bool, typer.Option(help="Run a worker beside the servers.")] = True,
) -> None:
    """Run a local Kafka, Redis and worker, keeping their data between runs.

    They listen on the loopback addresses in BROADSTREET_KAFKA and BROADSTREET_REDIS.
    """
    settings = Settings.from_environment()
    directory = data or get_user_directory("XDG_DATA_HOME", ".local/share")
    run_local_deployment(
        settings,
        directory,
        worker,
        lambda redis: print_message(_format_welcome(settings, redis, directory, worker)),
    )


def _format_welcome(settings: Settings, redis_url: str, data: Path, with_worker: bool) -> str:
    page = [f"  Page   http://{settings.http}"] if with_worker else []
    start_worker = [] if with_worker else ["  broadstreet worker       process posts"]
    lines = [
        "broadstreet is up. Ctrl-C stops it.",
        f"  Kafka  {settings.kafka}, posts go to {settings.topic('tweets')}",
        f"  Redis  {redis_url}",
        *page,
        f"  Data   {data}",
        "In another terminal:",
        *start_worker,
        "  broadstreet feed FILE    send posts",
        "  broadstreet watch        follow the alerts",
        "  broadstreet risk         see who is most at risk",
    ]
    return "\n".join(lines)
