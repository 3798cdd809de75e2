"""`broadstreet feed`."""

import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from broadstreet.cli.common.input_options import FollowFiles, LabelFiles
from broadstreet.cli.common.output import JsonFlag, print_json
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
from broadstreet.core.timestamps import format_time
from broadstreet.files.read_context import STDIN, ReadContext, format_counts
from broadstreet.settings import Settings
lazy from broadstreet.feed.lateness import (
    describe_lateness,
    get_late_threshold,
    predict_stream_state,
    refuse_late_files,
)
lazy from broadstreet.feed.sender import open_sender
lazy from broadstreet.feed.staging import InputPaths, create_staging, stage_inputs
lazy from broadstreet.feed.stdin_stream import relay_stdin
lazy from broadstreet.feed.worker_settings import check_worker_settings
lazy from broadstreet.files.column_scope import exclude_post_positions
lazy from broadstreet_models.event_time.quarantine import Policy, StreamState
lazy from broadstreet_models.event_time.summary import ActivitySummary

commands = typer.Typer()


@commands.command(rich_help_panel="Run")
def feed(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]...",
            help="Posts, in any order: JSON, CSV or Parquet, gzipped or not. - is a live pipe.",
            show_default=False,
        ),
    ] = None,
    follows: FollowFiles = None,
    labels: LabelFiles = None,
    allow_late: Annotated[
        bool,
        typer.Option(
            "--allow-late",
            help="Send a file or pipe that lies behind the clock. Workers reject its late posts.",
        ),
    ] = False,
    as_json: JsonFlag = False,
    columns: Columns = None,
    zone: Zone = None,
    day_first: DayFirst = None,
    encoding: Encoding = None,
) -> None:
    """Send files to the topics at BROADSTREET_KAFKA, with the posts in time order.

    No worker need be running. With -, each line of standard input is sent as it arrives.
    """
    settings = Settings.from_environment()
    inputs = InputPaths(files or [], follows or [], labels or [])
    if not inputs.paths:
        raise UserError("name a file of posts, or - for a pipe, or give --follows or --labels")
    require_readable(inputs.paths)
    context = create_read_context(columns, zone, day_first, encoding)
    sent_counts = Counter(posts=0, notices=0, follows=0, labels=0)
    is_pipe = STDIN in inputs.posts and not sys.stdin.seekable()  # `- < FILE` is a file
    file_inputs = inputs._replace(
        posts=[path for path in inputs.posts if not (is_pipe and path == STDIN)]
    )
    if inputs.posts and not allow_late:
        check_worker_settings(settings)
    if file_inputs.paths:
        with exclude_post_positions(context, is_pipe):
            sent_counts.update(_feed_files(file_inputs, context, settings, allow_late))
    if is_pipe:
        _feed_pipe(context, settings, sent_counts, allow_late)
    print_message(f"sent to {settings.topic('*')}: {format_counts(+sent_counts) or 'nothing'}")
    if as_json:
        print_json(
            [{"sent": sent_counts, "rejected": context.rejected, "set_aside": context.counts}]
        )


def _feed_files(
    inputs: InputPaths, context: ReadContext, settings: Settings, allow_late: bool
) -> dict[str, int]:
    """Send the files of `inputs`, and return the number of records of each kind."""
    stream = predict_stream_state(settings) if inputs.posts and not allow_late else StreamState()
    activity = ActivitySummary(Policy.from_units(settings.late_hours, settings.gap_days))
    with (
        open_sender(settings, inputs.topics) as sender,
        create_staging(get_late_threshold(stream, settings)) as staged,
    ):
        staged.activity = activity
        stage_inputs(staged, inputs, context, settings)
        refuse_late_files(staged.files, stream, settings)
        with show_progress("Sending", len(staged)) as on_progress:
            sender.send_staged(staged, on_progress)
    total = f"of {staged.posts.count:,} posts"
    if late_count := sum(file.late_count for file in staged.files):
        print_message(f"late: {late_count:,} {total} are {describe_lateness(stream, settings)}")
    frontier, quarantined_count = activity.screen(stream)
    if quarantined_count:
        print_message(
            f"quarantined: {quarantined_count:,} {total} are more than "
            f"BROADSTREET_LATE_HOURS={settings.late_hours:g} after {format_time(frontier)}"
        )
    return staged.get_counts()


def _feed_pipe(
    context: ReadContext, settings: Settings, sent_counts: Counter[str], allow_late: bool
) -> None:
    """Relay standard input, and add to `sent_counts`. Raises `UserError` if every post was late."""
    stream = StreamState() if allow_late else predict_stream_state(settings)
    threshold, post_count, late_count = get_late_threshold(stream, settings), 0, 0
    with suppress(KeyboardInterrupt), open_sender(settings, ("tweets",)) as sender:
        for times, notice_count in relay_stdin(sender, context, settings):
            if not late_count and (times < threshold).any():
                print_message(
                    f"standard input has late posts, {describe_lateness(stream, settings)}"
                )
            late_count += int((times < threshold).sum())
            post_count += len(times)
            sent_counts.update(posts=len(times), notices=notice_count)
    for line in context.format_summary():
        print_message(line)
    if context.rejected:
        context.require_rows()
    if late_count:
        summary = (
            f"{late_count:,} of {post_count:,} posts are {describe_lateness(stream, settings)}"
        )
        if late_count == post_count:
            raise UserError(
                f"standard input lies behind the clock: {summary}, so the workers reject all as "
                "late. Run them with `broadstreet replay`, or under another BROADSTREET_PREFIX"
            )
        print_message(f"late: {summary}")
