"""Normalizing the JSON that R and MongoDB export, for records that fail to decode as they are."""

from typing import Any

import msgspec

_MAX_RECORD_BYTES = 1 << 20
_MONGO_KEYS = frozenset(("$date", "$numberLong", "$numberInt", "$numberDouble", "$oid"))
_EDIT_HISTORY_KEY = "edit_history_tweet_ids"
_NULL_TEXTS = ("NA", "NaN", "None", "null")
_POSITION_KEYS = frozenset(
    ("lat", "lon", "lng", "latitude", "longitude", "accuracy_m", "coordinates", "geo", "place")
)


def normalize_record(value: bytes | msgspec.Raw) -> bytes | None:
    """Return the JSON `value` with MongoDB's type wrappers removed and empty values as null.

    Returns None if that changes nothing, or if `value` is over 1 MiB.
    """
    if len(value) > _MAX_RECORD_BYTES:
        return None
    record = msgspec.json.decode(value)
    normalized = _normalize_value(record, is_position=False)
    return None if normalized == record else msgspec.json.encode(normalized)


def unwrap_mongo_value(value: Any) -> Any:
    """Return the value inside a wrapper such as `{"$date": ...}`, or else `value`."""
    while isinstance(value, dict) and len(value) == 1 and value.keys() <= _MONGO_KEYS:
        [value] = value.values()
    return value


def _normalize_value(value: Any, is_position: bool) -> Any:
    match unwrap_mongo_value(value):
        case dict(members):
            normalized = {k: _normalize_value(v, k in _POSITION_KEYS) for k, v in members.items()}
            if isinstance(edits := normalized.get(_EDIT_HISTORY_KEY), str):
                normalized[_EDIT_HISTORY_KEY] = [edits]  # R writes a list of one as its element
            return normalized if any(v is not None for v in normalized.values()) else None
        case list(items):
            items = [_normalize_value(item, is_position) for item in items]
            return [item for item in items if item is not None] or None
        case str(text) if not text or (is_position and text in _NULL_TEXTS):
            return None
        case scalar:
            return scalar
