"""Printing risk events and alerts on a terminal."""

import sys
from collections.abc import Sequence
from typing import Any

import msgspec
from rich.text import Text

from broadstreet.cli.common.output import print_table, stdout
from broadstreet_models.risk import EXPOSED, LEVELS

Event = dict[str, Any]

_LEVEL_STYLES = {
    "exposed": "yellow",
    "elevated": "dark_orange",
    "high": "bold red",
    "sick": "magenta",
}


class AlertLevelFilter:
    """Selects the alerts raised at `min_level` or above, and those that clear their episodes."""

    def __init__(self, min_level: str) -> None:
        self._levels = LEVELS[LEVELS.index(min_level) :]
        self._selects_all = LEVELS.index(min_level) == EXPOSED
        self._raised_users: set[str] = set()

    def select_alerts(self, values: Sequence[bytes]) -> Sequence[bytes]:
        """Return the selected `values`. Pass each user's alerts in their order on the topic."""
        return values if self._selects_all else list(filter(self._is_selected, values))

    def _is_selected(self, value: bytes) -> bool:
        alert = msgspec.json.decode(value)
        if alert["kind"] == "cleared":
            is_selected = alert["user"] in self._raised_users
            self._raised_users.discard(alert["user"])
        elif is_selected := alert["level"] in self._levels:
            self._raised_users.add(alert["user"])
        return is_selected


def print_risks(events: Sequence[Event], title: str | None = None) -> None:
    """Print `events`, which must not be empty, as a table."""
    encounters_heading = "met " + "/".join(events[0]["encounters"])
    headings = ["user", "level", "chance", encounters_heading, "sick friends", "as of (UTC)"]
    rows = [
        (
            event["user"],
            event["level"],
            _format_probability(event),
            "/".join(map(str, event["encounters"].values())),
            event["sick_friends"],
            format_minute(event["as_of"] or ""),
        )
        for event in events
    ]
    print_table(headings, rows, title)


def print_alerts(values: Sequence[bytes], *, as_json: bool) -> None:
    """Print the alerts in `values` verbatim if `as_json`, or else one per line in time order."""
    if as_json:
        sys.stdout.buffer.writelines(value + b"\n" for value in values)
        sys.stdout.buffer.flush()
        return
    for alert in sorted(map(msgspec.json.decode, values), key=lambda alert: alert["as_of"]):
        is_raised = alert["kind"] == "raised"
        slack, encounters = next(iter(alert["encounters"].items()))
        line = f"{alert['as_of']}  {alert['kind']:<7}  {alert['level']:<8}"
        line += f" {_format_probability(alert):>6}  {alert['user']:<10}"
        if is_raised:
            line += f"  {encounters} met within {slack}, {alert['sick_friends']} sick among friends"
        style = _LEVEL_STYLES.get(alert["level"], "") if is_raised else "dim"
        stdout.print(Text(line.rstrip(), style), soft_wrap=True)


def format_minute(timestamp: str) -> str:
    """Shorten `timestamp`, as in 2010-05-18T14:20:00Z, to 2010-05-18 14:20."""
    return timestamp[:16].replace("T", " ")


def _format_probability(event: Event) -> str:
    return "" if event["probability"] is None else f"{event['probability']:.1%}"
