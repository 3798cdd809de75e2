from typing import Annotated

import typer

from broadstreet.settings import Settings
lazy from broadstreet.core.logs import configure_logging
lazy from broadstreet.core.shutdown import run_until_signalled
lazy from broadstreet.worker.main import Worker

commands = typer.Typer()


@commands.command(rich_help_panel="Run")
def worker(
    adopt: Annotated[
        bool,
        typer.Option(
            "--adopt",
            help="Replace the stored curves and thresholds with this worker's. "
            "No other worker may be running.",
        ),
    ] = False,
) -> None:
    """Run one worker against BROADSTREET_KAFKA and BROADSTREET_REDIS. Start more to scale."""
    settings = Settings.from_environment()
    configure_logging(settings.log_level)
    run_until_signalled(Worker(settings, adopt=adopt).serve())
