from collections.abc import Iterator
from typing import Annotated, Any
lazy import asyncio

import typer

from broadstreet.cli.common.output import JsonFlag, print_json, print_table, stdout
from broadstreet.core.errors import UserError
from broadstreet.settings import Settings
lazy from broadstreet.queries.language_share import compute_unscored_language_share
lazy from broadstreet.queries.status import read_status
lazy from broadstreet.store.connection import Store
lazy from broadstreet.store.rebuild_record import RebuildRecord

commands = typer.Typer()


@commands.command("status", rich_help_panel="Look")
def show_status(
    as_json: JsonFlag = False,
    follows_restored: Annotated[
        bool,
        typer.Option(
            "--follows-restored",
            help="Dismiss the warning about missing follows, once you have fed them again.",
        ),
    ] = False,
) -> None:
    """Show the stream clock, lag, workers, rejects, learning and the friend labels' age."""
    settings = Settings.from_environment()
    store = Store(settings)
    if follows_restored:
        RebuildRecord(store).clear_missing_follows()
    status = asyncio.run(read_status(settings, store))
    status["unscored_language_share"] = compute_unscored_language_share(status["counts"])
    if as_json:
        print_json([status])
    else:
        print_table(["", settings.prefix], _iterate_rows(status))
        for warning in status["warnings"]:
            stdout.print(f"warning: {warning}", soft_wrap=True)
    if "kafka_error" in status:
        raise UserError(status["kafka_error"])


def _iterate_rows(status: dict[str, Any]) -> Iterator[tuple[str, object]]:
    yield "clock", status["clock"] or "not started"
    yield "newest post", status["newest"]
    yield "quarantined posts", status["quarantined"]
    yield "lag (records)", "unknown" if status["lag"] is None else status["lag"]
    yield "workers", status["workers"]
    yield "users at risk", status["at_risk"]
    yield "not scored (language)", f"{status['unscored_language_share']:.1%} of posts"
    yield "rejects", sum(status["rejects"].values())
    yield from ((f"  {reason}", count) for reason, count in status["rejects"].items())
    for section, title in (
        ("counts", "read"),
        ("forecast", "forecast"),
        ("learning", "learning"),
        ("labels", "friend labels"),
    ):
        yield title, ""
        for name, value in status[section].items():
            if value is not None and not isinstance(value, dict):
                yield "  " + name.replace("_", " "), value
