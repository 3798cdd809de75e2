"""Terminal output of clusters and area alarms."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from rich.text import Text

from broadstreet.cli.common.output import print_table, stdout
lazy from broadstreet.areas.notifications import describe_alarm, describe_cluster


def print_clusters(events: Sequence[Mapping[str, Any]]) -> None:
    """Print a row for the last of each cluster's `events`, which are in order of day."""
    latest = {event["cluster_id"]: event for event in events}.values()
    rows = [
        (
            event["name"] + ("" if event["syndrome"] == "any" else f" ({event['syndrome']})"),
            event["start_day"],
            event["day"],
            f"{event['radius_m'] / 1000:g}",
            event["observed"],
            f"{event['expected']:g}",
            f"{event['p_value']:g}",
        )
        for event in latest
    ]
    print_table(["Place", "From", "To", "km", "People", "Expected", "p"], rows)


def print_signals(values: Sequence[bytes], *, as_json: bool) -> None:
    """Print `values` from the clusters and outbreaks topics, unchanged or as a line each."""
    if as_json:
        sys.stdout.buffer.writelines(value + b"\n" for value in values)
        sys.stdout.buffer.flush()
        return
    for event in map(msgspec.json.decode, values):
        if "cluster_id" in event:
            line = Text(f"cluster  {describe_cluster(event).body}", "bold red")
        else:
            line = Text(f"alarm    {describe_alarm(event, event['area']).body}", "yellow")
        stdout.print(line, soft_wrap=True)
