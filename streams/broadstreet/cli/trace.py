from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from broadstreet.cli.common.event_formatting import format_minute
from broadstreet.cli.common.output import JsonFlag, print_json, print_table
from broadstreet.cli.common.user_lookup import UserArgument, open_user_lookup
from broadstreet.core.console import print_message
from broadstreet.core.timestamps import format_time
from broadstreet.settings import Settings
from broadstreet_models.rules import HOUR_S
lazy from broadstreet.files import read_cohort
lazy from broadstreet.privacy.pseudonyms import Pseudonymizer
lazy from broadstreet.queries.contact_tracing import read_trace_range, trace_contacts
lazy from broadstreet.queries.risk_queries import is_user_known

commands = typer.Typer()


@commands.command("trace", rich_help_panel="Look")
def show_contacts(
    user: UserArgument,
    since: Annotated[
        datetime | None,
        typer.Option(
            parser=datetime.fromisoformat,
            metavar="TIME",
            help="An ISO 8601 date or time, in UTC unless it has an offset.",
        ),
    ] = None,
    slack_hours: Annotated[
        float | None,
        typer.Option(min=0, max=720, help="The default is the first of BROADSTREET_SLACK_HOURS."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """For staff: list who shared a cell with a user over BROADSTREET_TRACE_DAYS, latest first."""
    store, stored_id = open_user_lookup(user, "cell_m", "trace_days")
    settings, (start, end) = store.settings, read_trace_range(store)
    if since is not None:
        requested_start = int(since.replace(tzinfo=since.tzinfo or UTC).timestamp())
        if requested_start < start:
            print_message(f"The history begins at {format_time(start)} (BROADSTREET_TRACE_DAYS).")
        start = max(start, requested_start)
    slack_s = settings.rules.slacks_s[0] if slack_hours is None else round(slack_hours * HOUR_S)
    contacts = trace_contacts(store, stored_id, start, end, slack_s)
    real_ids = _map_pseudonyms(settings)
    for contact in contacts:
        contact["user"] = real_ids.get(contact["user"], contact["user"])

    if not contacts and is_user_known(store, stored_id):
        print_message(f"Nobody shared a cell with {user!r} since {format_time(start)}.")
    elif not contacts:
        print_message(f"Nothing is stored for the id {user!r}.")
    elif as_json:
        print_json(contacts)
    else:
        rows = (
            (
                row["user"],
                row["encounters"],
                format_minute(row["last_met"]),
                f"{row['lat']}, {row['lon']}",
            )
            for row in contacts
        )
        print_table(["user", "encounters", "last met (UTC)", "cell's center"], rows)


def _map_pseudonyms(settings: Settings) -> dict[str, str]:
    """Return the real id for each pseudonym of the cohort, if there is a key and a cohort."""
    if not (settings.secret_key and settings.cohort):
        return {}
    members = list(read_cohort(Path(settings.cohort)))
    return dict(zip(Pseudonymizer(settings).get_stored_ids(members), members, strict=True))
