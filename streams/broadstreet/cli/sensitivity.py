"""`broadstreet sensitivity`."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from broadstreet.cli.common.input_options import FollowFiles, PostFiles
from broadstreet.cli.common.output import JsonFlag, print_json, print_table
from broadstreet.cli.common.read_options import (
    Columns,
    DayFirst,
    Encoding,
    Zone,
    create_read_context,
    require_readable,
)
from broadstreet.core.console import print_message
from broadstreet.core.errors import UserError
from broadstreet.settings import Settings
lazy from broadstreet.api.replay import run_replay
lazy from broadstreet.core.logs import configure_logging
lazy from broadstreet.report.sensitivity import analyse_sensitivity
lazy from broadstreet.store.connection import Store

commands = typer.Typer()

_HEADINGS = ("Cell (m)", "Sick (days)", "Slack (h)", "Encounters", "Sick friends")


@commands.command(rich_help_panel="Look")
def sensitivity(
    files: PostFiles,
    follows: FollowFiles = None,
    cell_m: Annotated[
        str, typer.Option(metavar="LIST", help="Cell sizes, in metres.")
    ] = "50,100,400",
    sick_days: Annotated[
        str, typer.Option(metavar="LIST", help="Days for which a sick post counts.")
    ] = "1,2,7",
    as_json: JsonFlag = False,
    columns: Columns = None,
    zone: Zone = None,
    day_first: DayFirst = None,
    encoding: Encoding = None,
) -> None:
    """Show how the report's verdicts depend on cell size, slack and contagious duration.

    It replays the files once for each cell size and duration. The slacks are the three of
    BROADSTREET_SLACK_HOURS.
    """
    settings, paths = Settings.from_environment(), [*files, *(follows or [])]
    grid = (
        _parse_list("--cell-m", cell_m, 1, 100_000),
        _parse_list("--sick-days", sick_days, 0.1, 30),
    )
    require_readable(paths)
    if stream := next((path for path in paths if not path.is_file()), None):
        raise UserError(f"{stream} is read several times, so it must be a file and not a pipe")
    if settings.aggregate_only:
        raise UserError("BROADSTREET_AGGREGATE_ONLY is set, so there is no census to fit")
    configure_logging("debug" if settings.log_level == "debug" else "warning")

    def replay_files(variant: Settings, on_complete: Callable[[Store], None]) -> None:
        print_message(f"Cells of {variant.cell_m:g} m, sick for {variant.sick_hours:g} h:")
        run_replay(
            files,
            follows=follows,
            keep_history=False,
            on_complete=on_complete,
            settings=variant,
            context=create_read_context(columns, zone, day_first, encoding),
        )

    table = analyse_sensitivity(settings, *grid, replay_files)
    if as_json:
        print_json(table.to_records())
    else:
        rows = (
            (*(f"{value:g}" for value in row[:3]), _format_fit(*row[3:7]), _format_fit(*row[7:]))
            for row in table.rows
        )
        print_table(_HEADINGS, rows, "Verdicts, and exponents with 95% intervals")


def _parse_list(option: str, text: str, minimum: float, maximum: float) -> list[float]:
    message = f"{option} must list numbers from {minimum} to {maximum}, as in 1,2; got {text!r}"
    try:
        values = list(dict.fromkeys(map(float, text.split(","))))
    except ValueError:
        raise UserError(message) from None
    if not all(minimum <= value <= maximum for value in values):
        raise UserError(message)
    return values


def _format_fit(verdict: object, *rate: Any) -> str:
    if rate[0] is None:
        return str(verdict)
    return "{} {:.3f} ({:.3f} to {:.3f})".format(verdict, *rate)
