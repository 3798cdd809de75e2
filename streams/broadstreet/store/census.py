"""`census:<day>` holds a day's census in its field `groups`. Each group has five users or more.

Version 0.1.0 stored a field for each shard, with a row for each combination of exact counts.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.lib.recfunctions import require_fields

from broadstreet.store.connection import ScriptCall, Store
from broadstreet_models.arrays import Records
from broadstreet_models.census import CENSUS, microaggregate
from broadstreet_models.rules import DAY_S

_GROUPS = b"groups"
_LEGACY_ROW = np.dtype(
    [
        ("day", "<i4"),
        ("encounters", "<i4", 3),
        *((name, "<i4") for name in ("sick_friends", "sick_friends_unmet", "friends")),
        *((name, "<i4") for name in ("people", "fell_sick")),
    ]
)


def write_census(store: Store, rows: Records) -> None:
    """Microaggregate and store CENSUS `rows`, which cover whole days. A stored day is kept."""
    groups = microaggregate(rows)
    days, starts = np.unique(groups["day"], return_index=True)
    _write_days(store, dict(zip(days.tolist(), np.split(groups, starts)[1:], strict=True)))


def read_census(store: Store) -> Records:
    """Return every stored CENSUS group, sorted by day."""
    pipeline = store.create_pipeline()
    for day in _list_days(store):
        pipeline.hgetall(store.format_key("census", day))
    return np.concatenate([np.empty(0, CENSUS), *map(_decode_day, pipeline.execute())])


def migrate_census(store: Store) -> None:
    """Replace the rows that version 0.1.0 stored with groups. Each key keeps its expiry."""
    days, pipeline = _list_days(store), store.create_pipeline()
    for day in days:
        pipeline.hexists(store.format_key("census", day), _GROUPS)
    for day, is_migrated in zip(days, pipeline.execute(), strict=True):
        if not is_migrated:
            _write_days(
                store, {day: _decode_day(store.client.hgetall(store.format_key("census", day)))}
            )


def _list_days(store: Store) -> Sequence[int]:
    return sorted(set(map(int, store.scan_key_suffixes("census"))))


def _decode_day(fields: Mapping[bytes, bytes]) -> Records:
    if _GROUPS in fields:
        return np.frombuffer(fields[_GROUPS], CENSUS)
    packed = b"".join(fields[shard] for shard in sorted(fields, key=int))
    return microaggregate(require_fields(np.frombuffer(packed, _LEGACY_ROW), CENSUS))


def _write_days(store: Store, groups_by_day: Mapping[int, Records]) -> None:
    ttl_s = max(1, round(store.settings.history_days * DAY_S))
    store.run_scripts(
        *(
            ScriptCall("census_write", [store.format_key("census", day)], [ttl_s, groups.tobytes()])
            for day, groups in groups_by_day.items()
        )
    )
