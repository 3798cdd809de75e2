import re
import signal
import time
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from broadstreet.cli.common.output import JsonFlag, print_json, print_table
from broadstreet.cli.common.read_options import (
    Columns,
    DayFirst,
    Encoding,
    Zone,
    create_read_context,
    track_reading,
)
from broadstreet.core.console import print_message, show_progress
from broadstreet.core.errors import UserError
from broadstreet.core.output_files import STDOUT, require_writable
from broadstreet.files.read_context import ReadContext
from broadstreet.settings import Settings
from broadstreet_models.friends.label_config import RESTARTS, SOURCES, LabelConfig
lazy from broadstreet.api.friend_labels import label_friends
lazy from broadstreet.friends.dataset import InputFiles
lazy from broadstreet.friends.input_files import read_files
lazy from broadstreet.friends.job import JobConfig, JobResult, LabelJob
lazy from broadstreet.friends.refresh import refresh_labels
lazy from broadstreet.store.errors import REDIS_ERRORS, RedisUnavailableError, translate_redis_error
lazy from broadstreet.store.friend_job_lock import JobLockError

commands = typer.Typer()

_UNITS_S = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_RETRY_S = 60


class Method(StrEnum):
    BEST = "best"
    LPMA = "lpma"


def _make_file_option(help_text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar="FILE", help=help_text)
    return option


@commands.command(rich_help_panel="Run")
def friends(
    follows: Annotated[
        Path | None, _make_file_option("Read the graph from here, and use no servers.")
    ] = None,
    homes: Annotated[
        Path | None, _make_file_option("Known homes: user,lat,lon or user,place.")
    ] = None,
    posts: Annotated[
        list[Path] | None,
        _make_file_option("Posts, for their visits and their words. May be repeated."),
    ] = None,
    out: Annotated[
        Path | None, _make_file_option("Save the labels as CSV. With --follows: stdout.")
    ] = None,
    estimates: Annotated[
        Path | None,
        _make_file_option("Save a likely home area for each user with no position, as CSV."),
    ] = None,
    every: Annotated[
        str | None, typer.Option(metavar="TIME", help="Keep running, as in 90s, 30m, 6h or 1d.")
    ] = None,
    method: Annotated[
        Method, typer.Option(help="best: homes, else a fitted model, else LPMA.")
    ] = Method.BEST,
    p_local: Annotated[
        float | None, typer.Option(help="LPMA's probability that two local friends are linked.")
    ] = None,
    p_nonlocal: Annotated[
        float | None, typer.Option(help="The same for any other two. Else both are estimated.")
    ] = None,
    restarts: Annotated[int, typer.Option(min=1, max=10_000, help="Of LPMA.")] = RESTARTS,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same labels.")] = 0,
    as_json: JsonFlag = False,
    columns: Columns = None,
    zone: Zone = None,
    day_first: DayFirst = None,
    encoding: Encoding = None,
) -> None:
    """Label each user's friends as local or distant. A sick, distant friend does not count.

    Reads the graph from Redis and publishes the labels there, unless --follows is given.
    """
    settings = Settings.from_environment()
    label_config = LabelConfig(
        method is Method.LPMA, _validate_link_probabilities(p_local, p_nonlocal), restarts, seed
    )
    interval_s = None if every is None else _parse_interval(every, settings)

    out = out or (STDOUT if follows else None)
    config = JobConfig(label_config, follows, homes, tuple(posts or ()), out, estimates)
    require_writable([out, estimates], config.inputs)
    if as_json + [out, estimates].count(STDOUT) > 1:
        raise UserError("labels, estimates and --json cannot share standard output; name a file")
    print_result = (
        _print_json_result
        if as_json
        else partial(_print_result, table=STDOUT not in (out, estimates))
    )
    job = LabelJob(settings, config, partial(show_progress, total=1))
    run = partial(_run_job, job, partial(create_read_context, columns, zone, day_first, encoding))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the lock is released
    if interval_s is None:
        print_result(run())
    else:
        _run_periodically(lambda: print_result(run()), interval_s, settings)


def _run_job(job: LabelJob, create_read_context: Callable[[], ReadContext]) -> JobResult:
    started, config, input_files = time.monotonic(), job.config, InputFiles()
    if config.follows:
        lpma_only, link_probabilities, restarts, seed = config.label_config
        return label_friends(
            config.follows,
            homes=config.homes,
            posts=config.posts,
            method="lpma" if lpma_only else "best",
            link_probabilities=link_probabilities,
            restarts=restarts,
            seed=seed,
            out=config.out,
            estimates=config.estimates,
            settings=job.settings,
            context=create_read_context(),
        ).summary
    if config.inputs:
        with track_reading(read_context := create_read_context(), config.inputs):
            input_files = read_files(config, job.settings, read_context)
    result = refresh_labels(job, input_files)
    result.seconds = round(time.monotonic() - started, 2)
    return result


def _run_periodically(run: Callable[[], None], interval_s: float, settings: Settings) -> None:
    """Call `run` every `interval_s` until a signal. Retries if Redis or the lock is busy."""
    try:
        while True:
            next_run_time = time.monotonic() + interval_s
            try:
                run()
            except (JobLockError, *REDIS_ERRORS) as error:
                cause = (
                    error
                    if isinstance(error, JobLockError)
                    else translate_redis_error(settings, error)
                )
                if not isinstance(cause, JobLockError | RedisUnavailableError):
                    raise
                print_message(f"Will try again: {cause}")
                next_run_time = min(next_run_time, time.monotonic() + _RETRY_S)
            time.sleep(max(0, next_run_time - time.monotonic()))
    except KeyboardInterrupt:
        print_message("Stopped.")


def _validate_link_probabilities(
    p_local: float | None, p_nonlocal: float | None
) -> tuple[float, float] | None:
    if p_local is None and p_nonlocal is None:
        return None
    if p_local is None or p_nonlocal is None or not 0 < p_nonlocal < p_local < 1:
        raise UserError(
            "give both probabilities, with 0 < --p-nonlocal < --p-local < 1; "
            f"got --p-nonlocal {p_nonlocal} and --p-local {p_local}"
        )
    return p_local, p_nonlocal


def _parse_interval(every: str, settings: Settings) -> float:
    """Return the seconds in `every`, the value of `--every`."""
    parts = re.fullmatch(r"(\d+\.?\d*) *([smhd]?)", every.strip().lower())
    if not parts or not (seconds := float(parts[1]) * _UNITS_S[parts[2]]):
        raise UserError(f"--every must be above 0, such as 90s, 30m, 6h or 1d; got {every!r}")
    if seconds >= settings.retention_s:
        raise UserError(
            f"--every {every} must be under BROADSTREET_RETENTION_DAYS="
            f"{settings.retention_days:g}, after which labels expire"
        )
    return seconds


def _print_json_result(result: JobResult) -> None:
    print_json([result])


def _print_result(result: JobResult, table: bool) -> None:
    if table:
        rows = [(source, result.local[source], result.distant[source]) for source in SOURCES]
        print_table(("source", "local", "distant"), rows)
    print_message(
        f"Labelled {result.friendships:,} friendships of {result.users:,} users, "
        f"{result.located:,} with a known home, in {result.seconds:.1f} s. "
        f"P_local {result.p_local:g}, P_nonlocal {result.p_nonlocal:g}."
    )
    if not result.friendships:
        print_message("No two users follow each other.")
    elif not result.located:
        print_message(
            "No home is known, so every label is LPMA's. Only --method lpma applies those to risk."
        )
    if result.estimated is not None:
        print_message(f"Estimated {result.estimated:,} homes.")
    if changes := result.changes:
        print_message(
            f"Published generation {result.generation}: {changes.new:,} labels are new, "
            f"{changes.now_local:,} became local and {changes.now_distant:,} became distant. "
            f"The friends who count changed for {changes.users:,} users."
        )
