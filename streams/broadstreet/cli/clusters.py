"""`broadstreet clusters`."""

from contextlib import closing

import typer

from broadstreet.cli.common.area_options import (
    DayOption,
    FromOption,
    SyndromeOption,
    ToOption,
    resolve_date_range,
)
from broadstreet.cli.common.output import JsonFlag, print_json
from broadstreet.cli.common.signal_formatting import print_clusters
from broadstreet.core.console import print_message
from broadstreet.settings import Settings
lazy from broadstreet.areas import AreaHistory
lazy from broadstreet.store.connection import Store

commands = typer.Typer()


@commands.command(rich_help_panel="Look")
def clusters(
    day: DayOption = None,
    since: FromOption = None,
    until: ToOption = None,
    syndrome: SyndromeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """List significant space-time clusters of sickness.

    The table has a row for each cluster, as of its last day. --json prints every day's event.
    """
    first, last = resolve_date_range(day, since, until)
    settings = Settings.from_environment()
    with closing(Store(settings)) as store:
        events = AreaHistory(settings, store).read_clusters(first, last, syndrome)
    if as_json:
        print_json(events)
    elif events:
        print_clusters(events)
    else:
        print_message("No significant cluster. The scan needs 8 days with located posts.")
