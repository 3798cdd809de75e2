from typing import Annotated

import typer

from broadstreet.cli.common.event_formatting import print_risks
from broadstreet.cli.common.output import JsonFlag, print_json, stdout
from broadstreet.cli.common.user_lookup import print_unknown_user
from broadstreet.core.console import print_message
from broadstreet.settings import Settings
lazy from broadstreet.privacy.pseudonyms import Pseudonymizer, parse_user_id
lazy from broadstreet.queries import risk_queries
lazy from broadstreet.store import config_compatibility
lazy from broadstreet.store.connection import Store

commands = typer.Typer()

_TABLE_ROWS = 20


@commands.command("risk", rich_help_panel="Look")
def show_risk(
    user: Annotated[str | None, typer.Argument(help="A real id, even with a secret key.")] = None,
    top: Annotated[
        int | None, typer.Option(min=1, help="Show at most this many users, most at risk first.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show one user's risk, or the users most at risk.

    With --json and no user, prints everyone who is sick or has a count above 0.
    """
    settings = Settings.from_environment()
    store = Store(settings)
    config_compatibility.check_settings(store, "secret_key")
    if user is not None:
        stored_id = Pseudonymizer(settings).get_stored_id(parse_user_id(user))
        events = [risk_queries.read_user_risk(store, stored_id)]
    elif as_json and top is None:
        events = risk_queries.read_all_risks(store)
    else:
        events = risk_queries.read_top_risks(store, top or _TABLE_ROWS)

    if as_json:
        print_json(events)
    elif user is not None and not events[0]["known"]:
        print_unknown_user(user)
    elif events:
        print_risks(events)
        if forecast := events[0].get("forecast"):
            line = "Forecast for {day}: {forecast:.2%}, against a mean of {baseline:.2%}."
            stdout.print(line.format_map(forecast), soft_wrap=True)
    else:
        print_message("Nobody is at risk.")
