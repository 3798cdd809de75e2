import typer

from broadstreet.cli.common.output import print_json
from broadstreet.cli.common.user_lookup import UserArgument, open_user_lookup
lazy from broadstreet.privacy.pseudonyms import parse_user_id
lazy from broadstreet.queries.user_export import export_user

commands = typer.Typer()


@commands.command("export", rich_help_panel="Look")
def print_user_data(user: UserArgument) -> None:
    """Print everything that Redis holds about one user, as one JSON object."""
    store, _ = open_user_lookup(user, "cell_m")
    print_json([{"user": user, **export_user(store, parse_user_id(user))}])
