"""`broadstreet report`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from broadstreet.cli.common.output import JsonFlag, print_json, print_table, stdout
from broadstreet.cli.common.read_options import Columns, DayFirst, Encoding, create_read_context
from broadstreet.core.console import print_message, show_progress
from broadstreet.core.errors import UserError
from broadstreet.core.output_files import STDOUT, require_writable
from broadstreet.settings import Settings
lazy from broadstreet.report.html import save_page
lazy from broadstreet.report.reference_series import read_reference
lazy from broadstreet.report.results import analyse_store
lazy from broadstreet.report.summary import (
    build_conclusions,
    find_adoption_problem,
    format_settings,
    to_json,
)
lazy from broadstreet.store.connection import Store

commands = typer.Typer()

_DEFAULT_OUT = Path("report.html")


@commands.command(rich_help_panel="Look")
def report(
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Where to save the page.",
            show_default=f"{_DEFAULT_OUT}, or nowhere with --json",
        ),
    ] = None,
    reference: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A table of dates and numbers, by day, week or month, to compare with.",
        ),
    ] = None,
    json: JsonFlag = False,
    columns: Columns = None,
    day_first: DayFirst = None,
    encoding: Encoding = None,
) -> None:
    """Test the paper's findings on your own data, in one HTML page that names nobody.

    It also scores the risk forecasts, and gives the settings that adopt the fitted curves.
    """
    settings = Settings.from_environment()
    out = out or (None if json else _DEFAULT_OUT)
    if out == STDOUT:
        raise UserError("standard output takes the findings, so --out must name a file")
    require_writable([out], [reference])

    context = create_read_context(columns, day_first=day_first, encoding=encoding)
    series = read_reference(reference, context) if reference else None
    context.require_mapped_columns()
    with closing(Store(settings)) as store, show_progress("Analysing"):
        findings = analyse_store(store, series)
        if out:
            save_page(findings, out)
    if json:
        print_json([to_json(findings)])
    else:
        print_table(("Subject", "Finding", "Detail"), build_conclusions(findings))
        if lines := format_settings(findings):
            heading = "To adopt the fitted curves, set these and run `broadstreet worker --adopt`:"
            stdout.print("", heading, *lines, sep="\n", soft_wrap=True)
        if problem := find_adoption_problem(findings):
            print_message(problem)
    if out:
        print_message(f"Saved {out}")
