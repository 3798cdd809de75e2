from typing import Annotated, Literal

import typer

from broadstreet.cli.common.event_formatting import AlertLevelFilter, print_alerts
from broadstreet.cli.common.output import JsonFlag
from broadstreet.cli.common.signal_watch import follow_signals
from broadstreet.core.console import print_message
from broadstreet.core.errors import UserError
from broadstreet.settings import Settings
lazy from broadstreet.core.shutdown import run_until_signalled
lazy from broadstreet.kafka.tail import tail_topic

commands = typer.Typer()


@commands.command("watch", rich_help_panel="Look")
def watch_alerts(
    from_start: Annotated[
        bool, typer.Option("--from-start", help="Begin with the alerts that Kafka still holds.")
    ] = False,
    level: Annotated[
        Literal["exposed", "elevated", "high"],
        typer.Option(help="Only alerts raised at this level or above, and their `cleared` alerts."),
    ] = "exposed",
    clusters: Annotated[
        bool, typer.Option("--clusters", help="Follow clusters and area alarms, not alerts.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Follow the alerts as they happen, until Ctrl-C."""
    settings = Settings.from_environment()

    async def follow_topic() -> None:
        level_filter = AlertLevelFilter(level)
        batches = tail_topic(settings, "alerts", from_start=from_start)
        await anext(batches)
        print_message(f"Watching {settings.topic('alerts')}")
        async for values in batches:
            print_alerts(level_filter.select_alerts(values), as_json=as_json)

    if not clusters:
        run_until_signalled(follow_topic())
    elif level == "exposed":
        run_until_signalled(follow_signals(settings, from_start=from_start, as_json=as_json))
    else:
        raise UserError(f"--level {level} filters alerts, so it cannot be combined with --clusters")
