"""Onsets and recoveries, in the sorted set `case-updates`.

A member is `<user> <post> <onset> <time>` or `<user> <post> recovered <time>`, scored by time.
"""

lazy import numpy as np

from broadstreet.store.connection import ScriptCall, Store
from broadstreet.store.scan import scan_entries
from broadstreet.store.sorted_sets import build_update_calls
lazy from broadstreet_models.exposure.facts import RECOVERY, Facts

_RECOVERED = "recovered"


class CaseUpdateStore:
    """Its `facts` are those that are neither visits nor reports. Every method is idempotent."""

    def __init__(self, store: Store) -> None:
        self._store, self.key = store, store.format_key("case-updates")

    def build_add_calls(self, facts: Facts) -> list[ScriptCall]:
        """Return the calls that store `facts`."""
        members, ttl_s = _format_members(facts), self._store.settings.retention_s
        return build_update_calls(self.key, members, facts.time.tolist(), ttl_s)

    def remove_facts(self, facts: Facts) -> None:
        """Remove `facts`."""
        if members := _format_members(facts):
            self._store.run_scripts(ScriptCall("entries_drop", [self.key], ["ZREM", *members]))

    def read_facts(self, user: str | None = None) -> Facts:
        """Return every fact, or only those of `user`."""
        members = self.read_members(user)
        columns = [
            (
                RECOVERY if onset == _RECOVERED else RECOVERY - int(time) + int(onset),
                int(time),
                int(post),
            )
            for _, post, onset, time in members
        ]
        return Facts(
            [member[0] for member in members], *np.array(columns, np.int64).reshape(-1, 3).T
        )

    def read_members(self, user: str | None) -> list[list[str]]:
        """Return the four fields of every member, or of those of `user`. This imports no numpy."""
        name_prefix = "" if user is None else f"{user} "
        [entries] = scan_entries(self._store, "ZSCAN", [self.key], name_prefix=name_prefix)
        members = (member.rsplit(" ", 3) for member in entries.names)
        return [fields for fields in members if user in (None, fields[0])]


def _format_members(facts: Facts) -> list[str]:
    onsets = facts.time - (RECOVERY - facts.cell)
    rows = zip(facts.user, facts.post.tolist(), onsets.tolist(), facts.time.tolist(), strict=True)
    return [
        f"{user} {post} {_RECOVERED if onset == time else onset} {time}"
        for user, post, onset, time in rows
    ]
