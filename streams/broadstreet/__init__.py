"""The service, and its Python API. See docs/python.md."""

lazy from broadstreet.api.classification import classify_texts
lazy from broadstreet.api.friend_labels import FriendLabels, label_friends
lazy from broadstreet.api.inspection import Inspection, inspect_posts
lazy from broadstreet.api.replay import ReplayResult, run_replay
lazy from broadstreet.api.table import Table
lazy from broadstreet.core.errors import UserError
lazy from broadstreet.settings import Settings

__all__ = [
    "FriendLabels",
    "Inspection",
    "ReplayResult",
    "Settings",
    "Table",
    "UserError",
    "classify_texts",
    "inspect_posts",
    "label_friends",
    "run_replay",
]
