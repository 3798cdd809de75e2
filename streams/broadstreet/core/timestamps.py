"""Stream times are whole UTC seconds, written as in `2010-05-18T14:20:00Z`."""

from datetime import UTC, datetime

MAX_TIME_S = 253_402_300_799  # the end of the year 9999


def format_time(seconds: int) -> str:
    """Return the Unix time `seconds` in ISO 8601, in UTC."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_time(text: str) -> int:
    """Return the Unix time of `text`, an ISO 8601 timestamp with an offset."""
    return int(datetime.fromisoformat(text).timestamp())
