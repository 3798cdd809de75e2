import typer

from broadstreet.cli.common.event_formatting import format_minute, print_risks
from broadstreet.cli.common.output import JsonFlag, print_json, print_table, stdout
from broadstreet.cli.common.user_lookup import UserArgument, open_user_lookup, print_unknown_user
lazy from broadstreet.queries.explanation import explain_risk

commands = typer.Typer()


@commands.command("explain", rich_help_panel="Look")
def show_explanation(user: UserArgument, as_json: JsonFlag = False) -> None:
    """Show why a user has their level: each encounter, and when it expires. Names nobody else."""
    store, stored_id = open_user_lookup(user, "cell_m", "slack_hours", "sick_hours", "window_hours")
    explanation = explain_risk(store, stored_id, include_cells=True)
    if as_json:
        return print_json([explanation])
    if not explanation["known"]:
        return print_unknown_user(user)
    print_risks([explanation])
    if explanation["sick_until"]:
        stdout.print(f"Reported sick, until {format_minute(explanation['sick_until'])} UTC.")
    rows = [
        (
            format_minute(detail["hour"]),
            f"{detail['lat']}, {detail['lon']}",
            detail["slack"],
            format_minute(detail["expires"]),
        )
        for detail in explanation["encounter_details"]
    ]
    if rows:
        headings = ["hour (UTC)", "cell's center", "within", "expires (UTC)"]
        print_table(headings, rows, "Encounters with someone sick")
    return None
