"""Decoding records that are not posts: withdrawal notices and control messages."""

from collections.abc import Mapping
from typing import Any

from broadstreet.decoding.formats.gnip import strip_id_prefix
from broadstreet.decoding.timestamp_parser import TimestampParser
from broadstreet.schema.ids import read_id
from broadstreet.schema.records import Notice
from broadstreet.schema.validation_errors import RowErrors

FORGET_KINDS = ("user_delete", "user_protect", "user_suspend")
_CONTROL_MESSAGES = (
    *("limit", "disconnect", "errors", "warning", "info", "meta", "search_metadata"),
    # Erasure is permanent, so notices that undo one need no action.
    *("user_undelete", "user_unprotect", "user_unsuspend", "undrop", "drop"),
    *("status_withheld", "user_withheld", "withheld", "tweet_edit", "user_profile_modification"),
)


def read_notice(record: Mapping[str, Any]) -> Notice | None:
    """Return the notice in a v1.1, v2 or Gnip `record`. A bad id raises `ValidationError`."""
    if isinstance(record.get("data"), dict):
        record = record["data"]
    verb = record.get("verb")
    if (body := record.get("delete")) is not None:
        user = _find_value(body, "status.user_id_str", "status.user_id", "tweet.author_id")
        post = _find_value(body, "status.id_str", "status.id", "tweet.id")
        if _find_value(body, "favorite", "like", "direct_message"):
            return None
        return Notice("delete", read_id(user, "user_id_str"), read_id(post, "id_str"))
    if (body := record.get("scrub_geo")) is not None:
        user = _find_value(body, "user_id_str", "user_id", "user.id")
        post = _find_value(body, "up_to_status_id_str", "up_to_status_id", "up_to_tweet_id")
        ids = read_id(user, "user_id_str"), read_id(post, "up_to_status_id")
        return Notice("scrub_geo", *ids, _read_time(body, record))
    for kind in FORGET_KINDS:
        if (body := record.get(kind)) is not None:
            return Notice("forget", read_id(_find_value(body, "id_str", "id", "user.id"), "id_str"))
    if verb == "delete":
        return Notice(
            "delete", _read_gnip_id(record, "actor.id"), _read_gnip_id(record, "object.id")
        )
    if verb == "scrub_geo":
        last_post = _read_gnip_id(record, "target.up_to_id")
        return Notice("scrub_geo", _read_gnip_id(record, "actor.id"), last_post, _read_time(record))
    if verb in FORGET_KINDS:
        return Notice(
            "forget", _read_gnip_id(record, "object.id" if "object" in record else "actor.id")
        )
    return None


def get_control_message_name(record: Mapping[str, Any]) -> str | None:
    """Return the counter name for `record`, if it is a message that needs no action."""
    inner = record["data"] if isinstance(record.get("data"), dict) else {}
    for name in _CONTROL_MESSAGES:
        if name in record or name in inner or name == record.get("verb"):
            return "empty_page" if name in ("meta", "search_metadata") else name
    return "other_delete" if record.get("delete") or inner.get("delete") else None


def _read_time(*bodies: object) -> int | None:
    """Return the first readable timestamp in `bodies`. A notice is never rejected for its time."""
    for body in bodies:
        if (value := _find_value(body, "timestamp_ms", "event_at", "timestampMs")) is not None:
            errors: RowErrors = {}
            [seconds] = TimestampParser().parse_column([str(value)], errors).tolist()
            if not errors:
                return int(seconds)
    return None


def _read_gnip_id(record: Mapping[str, Any], path: str) -> str:
    return read_id(strip_id_prefix(_find_value(record, path)), path)


def _find_value(body: object, *paths: str) -> Any:
    """Return the first value that `body` has at one of the dotted `paths`."""
    for path in paths:
        value = body
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            return value
    return None
