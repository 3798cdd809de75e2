import sys
from pathlib import Path
from typing import Annotated

import typer

from broadstreet.cli.common.model_options import PANEL, replace_unprintable
from broadstreet.cli.common.read_options import create_read_context
from broadstreet.core.console import print_message
from broadstreet.core.errors import UserError
from broadstreet.core.output_files import open_output_file, require_writable
from broadstreet.core.timestamps import format_time
from broadstreet.settings import Settings
lazy from broadstreet.classifier.examples import build_no_examples_error, read_rows
lazy from broadstreet.feed.sender import Sender, open_sender
lazy from broadstreet.jobs.review import ReviewItem, ReviewQueue, send_verdicts, write_queue
lazy from broadstreet.store.connection import Store

commands = typer.Typer()

_KEY_ACTIONS = {"y": "sick", "n": "not sick", "s": "skip", "b": "back", "q": "quit"}
_TOPICS = "labels", "tweets"


@commands.command(rich_help_panel=PANEL)
def review(
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the queue as CSV instead.")
    ] = None,
    verdicts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Send the `sick` column of such a file.")
    ] = None,
) -> None:
    """Judge flagged and borderline posts. Each verdict corrects the post and the classifier."""
    if out and verdicts:
        raise UserError("give either --out or --verdicts, not both")
    if not (out or verdicts or (sys.stdin.isatty() and sys.stdout.isatty())):
        raise UserError("review needs a terminal; otherwise use --out, then --verdicts")
    require_writable([out])
    labels = _read_verdicts(verdicts) if verdicts else {}
    settings = Settings.from_environment()
    queue = ReviewQueue(Store(settings))
    items = queue.read_items()
    print_message(f"Posts to review: {len(items):,}.")
    if queue.missing_id_count:
        print_message(f"Left out for having no `id`: {queue.missing_id_count:,}.")
    if out:
        with open_output_file(out) as file:
            write_queue(items, file)
        return
    with open_sender(settings, _TOPICS) as sender:
        if not verdicts:
            _review_interactively(queue, items, sender)
            return
        matched = [(item, labels[item.review_id]) for item in items if item.review_id in labels]
        send_verdicts(sender, matched)
    print_message(
        f"Verdicts sent: {len(matched):,}. Not in the queue: {len(labels) - len(matched):,}."
    )


def _read_verdicts(path: Path) -> dict[str, bool]:
    context = create_read_context(None, encoding=None)
    rows = [row for batch in read_rows(path, context, labels=True) for row in batch]
    context.require_no_rejects()
    if not (verdicts := {row.id: row.label == 1 for row in rows if row.label >= 0}):
        raise build_no_examples_error(context)
    if "" in verdicts:
        raise UserError(f"{path} has a verdict with no `id`; keep that column from --out")
    return verdicts


def _review_interactively(queue: ReviewQueue, items: list[ReviewItem], sender: Sender) -> None:
    print("   ".join(f"{key}: {action}" for key, action in _KEY_ACTIONS.items()))
    index = 0
    while index < len(items):
        if not queue.filter_allowed([item := items[index]]):
            del items[index]
            continue
        print(f"\n{index + 1} of {len(items)}  {format_time(item.time)}  score {item.score:+.2f}")
        print(replace_unprintable(item.text), flush=True)
        while (key := typer.getchar().lower()) not in _KEY_ACTIONS:
            pass
        if key in "yn":
            send_verdicts(sender, [(item, key == "y")])
        print(f"> {_KEY_ACTIONS[key]}")
        if key == "q":
            return
        index = max(0, index - 1) if key == "b" else index + 1
