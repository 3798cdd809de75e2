"""`broadstreet replay`."""

from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from broadstreet.cli.common.event_formatting import Event, print_risks
from broadstreet.cli.common.input_options import FollowFiles, LabelFiles, PostFiles
from broadstreet.cli.common.output import print_json
from broadstreet.cli.common.read_options import (
    Columns,
    DayFirst,
    Encoding,
    Zone,
    create_read_context,
    require_readable,
)
from broadstreet.core.console import print_message, show_progress
from broadstreet.core.errors import UserError
from broadstreet.core.output_files import STDOUT, open_output_file, require_writable
from broadstreet.files.read_context import format_counts
from broadstreet.settings import Settings
lazy from broadstreet.api.replay import run_replay
lazy from broadstreet.core.logs import configure_logging
lazy from broadstreet.feed.staging import InputPaths
lazy from broadstreet.files.column_scope import exclude_post_positions
lazy from broadstreet.jobs.cluster_export import write_clusters
lazy from broadstreet.jobs.replay import copy_events
lazy from broadstreet.report.html import save_page
lazy from broadstreet.report.person_days import open_person_days
lazy from broadstreet.report.reference_series import read_reference
lazy from broadstreet.report.results import Findings, analyse_store
lazy from broadstreet.report.summary import to_json
lazy from broadstreet.store.connection import Store

commands = typer.Typer()

_TABLE_ROWS = 20


@commands.command(rich_help_panel="Run")
def replay(
    files: PostFiles,
    follows: FollowFiles = None,
    labels: LabelFiles = None,
    events: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Save every risk event, as JSON Lines.")
    ] = None,
    clusters: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Save every cluster event, as JSON Lines.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Save the report, as one HTML page.")
    ] = None,
    reference: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Dates and numbers for the report to compare with."),
    ] = None,
    findings: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Save what `report --json` prints.")
    ] = None,
    person_days: Annotated[
        Path | None,
        typer.Option(metavar="OUT", help="Save each forecast and its outcome, as CSV or .parquet."),
    ] = None,
    as_json: Annotated[
        bool,
        typer.Option(
            "--json", help="Print the last event of everyone who is sick or has a count above 0."
        ),
    ] = False,
    columns: Columns = None,
    zone: Zone = None,
    day_first: DayFirst = None,
    encoding: Encoding = None,
) -> None:
    """Run files through the real pipeline, from empty state, and print who is at risk at the end.

    It starts a Kafka and a Redis of its own, and removes them afterwards.
    """
    settings = Settings.from_environment()
    inputs = InputPaths(files, follows or [], labels or [])
    context = create_read_context(columns, zone, day_first, encoding)
    outputs = [path for path in (events, clusters, report, findings, person_days) if path]
    if reference and not (report or findings):
        raise UserError("--reference is for the report; add --report report.html or --findings OUT")
    if report == STDOUT or outputs.count(STDOUT) + as_json > 1:
        raise UserError("standard output can take --json or one OUT of `-`, and never the report")
    require_readable(input_paths := [*inputs.paths, *filter(None, [reference])])
    require_writable(outputs, input_paths)
    series = None
    if reference:
        with exclude_post_positions(
            reference_context := create_read_context(columns, zone, day_first, encoding)
        ):
            series = read_reference(reference, reference_context)
        context.matched_columns |= reference_context.matched_columns
    configure_logging("debug" if settings.log_level == "debug" else "warning")

    def save_outputs(store: Store) -> None:
        if events:
            with show_progress("Saving events"), open_output_file(events) as file:
                copy_events(store.settings, file)
        if clusters:
            with open_output_file(clusters, private=False) as file:
                write_clusters(store, file)
        if report or findings:
            with show_progress("Analysing"):
                _save_report(analyse_store(store, series), report, findings)
        if writer:
            writer.save_table(store)

    with open_person_days(person_days, settings) if person_days else nullcontext() as writer:
        result = run_replay(
            files,
            follows=follows,
            labels=labels,
            keep_history=False,
            on_forecast=writer.add_forecast if writer else None,
            on_complete=save_outputs,
            settings=settings,
            context=context,
        )
    if settings.aggregate_only:
        print_message("BROADSTREET_AGGREGATE_ONLY is set, so no user's risk was computed.")
    elif STDOUT not in outputs:
        _print_events(result.last_events, as_json)
    for path in outputs:
        if path != STDOUT:
            print_message(f"Saved {path}")


def _save_report(findings: Findings, page_path: Path | None, json_path: Path | None) -> None:
    if page_path:
        save_page(findings, page_path)
    if json_path:
        with open_output_file(json_path, private=False) as file:
            file.write(msgspec.json.encode(to_json(findings)) + b"\n")


def _print_events(events: list[Event], as_json: bool) -> None:
    if as_json:
        print_json(events)
    elif not events:
        print_message("Nobody is sick or at risk at the end.")
    else:
        print_risks(events[:_TABLE_ROWS])
        hint = "; --json prints them all" if len(events) > _TABLE_ROWS else ""
        print_message(
            f"levels at the end: {format_counts(Counter(event['level'] for event in events))}{hint}"
        )
