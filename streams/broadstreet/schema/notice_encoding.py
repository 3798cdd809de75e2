"""Notices as the Twitter v1.1 records that the input topics accept."""

from broadstreet.core.timestamps import format_time
from broadstreet.schema.records import Notice


def to_twitter_notice(notice: Notice) -> dict[str, object]:
    """Return the JSON object that decodes to `notice`."""
    kind, user, post, time = notice
    if kind == "delete":
        return {"delete": {"status": {"id_str": post, "user_id_str": user}}}
    if kind == "scrub_geo":
        timestamp = {} if time is None else {"event_at": format_time(time)}
        return {"scrub_geo": {"user_id_str": user, "up_to_status_id_str": post, **timestamp}}
    return {"user_delete": {"id_str": user}}
