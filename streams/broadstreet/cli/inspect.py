"""`broadstreet inspect`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import astuple

from broadstreet.cli.common.input_options import PostFiles
from broadstreet.cli.common.output import JsonFlag, print_json, print_table, stdout
from broadstreet.cli.common.read_options import (
    Columns,
    DayFirst,
    Encoding,
    Zone,
    create_read_context,
    track_reading,
)
from broadstreet.core.errors import UserError
from broadstreet.files.read_context import ReadContext
from broadstreet.settings import Settings
lazy from broadstreet.api.inspection import inspect_posts
lazy from broadstreet.core.processes import create_temporary_directory
lazy from broadstreet.inspection.post_export import PostExporter
lazy from broadstreet.inspection.results import InspectionResult, TimeRange
lazy from broadstreet.inspection.time_range import GAP_HOURS

commands = typer.Typer()

_MAX_PRINTED_SUSPECTS = 10


@commands.command(rich_help_panel="Look")
def inspect(
    files: PostFiles,
    follows: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Count these follows and friendships too.")
    ] = None,
    posts: Annotated[
        bool,
        typer.Option("--posts", help="Instead, print each distinct usable post as plain JSON."),
    ] = False,
    as_json: JsonFlag = False,
    columns: Columns = None,
    zone: Zone = None,
    day_first: DayFirst = None,
    encoding: Encoding = None,
) -> None:
    """Tell what files hold, and whether they are dense enough to work. It needs no servers."""
    context = create_read_context(columns, zone, day_first, encoding)
    if posts and follows:
        raise UserError("--posts prints only posts; leave out --follows")
    if posts:
        _print_posts(files, context)
        return
    result = inspect_posts(files, follows=follows, context=context).summary
    if as_json:
        print_json([result])
    else:
        _print_result(result)


def _print_posts(paths: list[Path], context: ReadContext) -> None:
    with create_temporary_directory() as directory:
        exporter = PostExporter(directory, context, Settings.from_environment())
        with track_reading(context, paths):
            exporter.read_files(paths)
        context.require_rows()
        sys.stdout.buffer.writelines(exporter.export_lines())
        sys.stdout.buffer.flush()


def _print_result(result: InspectionResult) -> None:
    print_table(("", "everyone", "geo-active"), _list_totals(result))
    _print_lines(
        "Geo-active users have over 100 located posts within 30 days.",
        "",
        *_format_time_range(result.span),
    )
    dropped = [("rejected", result.rejected), ("set aside", result.set_aside)]
    if rows := [(outcome, *item) for outcome, counts in dropped for item in counts.items()]:
        _print_lines("")
        print_table(("dropped", "why", "count"), rows)
    _print_lines("")
    print_table(
        ("in one cell", "pairs of visits", "visits with company", "near someone sick"),
        [
            (f"within {c.slack_hours:g} h", c.pairs, c.visits_with_company, c.visits_near_sick)
            for c in result.colocation
        ],
    )
    if suspects := result.suspect_points[:_MAX_PRINTED_SUSPECTS]:
        _print_lines("")
        print_table(("suspect point", "authors", "visits", "pairs"), map(astuple, suspects))
        _print_lines(
            "Many authors share these exact points. A venue is a real place. If one only stands",
            "for a town, copy it to a line of the file that BROADSTREET_IGNORE_POINTS names.",
        )
    _print_lines("", *result.verdict)


def _list_totals(result: InspectionResult) -> Iterator[tuple[str, int, int]]:
    for name in result.everyone.__struct_fields__:
        if (count := getattr(result.everyone, name)) is not None:
            yield name.replace("_", " "), count, getattr(result.geo_active, name)


def _format_time_range(span: TimeRange) -> Iterator[str]:
    if span.first:
        yield f"From {span.first} to {span.last}: {span.days:,g} days."
        longest = ", the longest being" if span.gap_count > len(span.longest_gaps) else ""
        yield f"Gaps of {GAP_HOURS} hours or more: {span.gap_count or 'none'}{longest}"
    for gap in span.longest_gaps:
        yield f"  {gap.after} to {gap.before}: {gap.hours:,g} hours"
    if span.stray_count:
        yield f"Posts with a stray date, far from the rest: {span.stray_count:,}"
        yield from (f"  {date}" for date in span.stray_dates)


def _print_lines(*lines: str) -> None:
    stdout.print(*lines, sep="\n", soft_wrap=True)
