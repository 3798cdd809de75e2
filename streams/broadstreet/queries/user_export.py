"""Everything that Redis holds about one user, as JSON values."""

from operator import itemgetter
from typing import Any

from broadstreet.core.timestamps import format_time
from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.queries.colocations import describe_cells, require_history
from broadstreet.queries.risk_queries import read_latest_event
from broadstreet.queries.user_hashes import export_hashed_records
from broadstreet.store.connection import Store
from broadstreet.store.forecast_state import export_forecast_rows
from broadstreet.store.forecast_view import read_forecast
from broadstreet.store.friend_labels import CODE_LENGTH, FriendLabels
from broadstreet.store.home_areas import HomeAreaStore
from broadstreet.store.journal import Journal, unpack_facts
from broadstreet.store.quarantine import QuarantineStore
from broadstreet.store.scan import scan_entries
from broadstreet.store.shard_state import ShardStateStore
from broadstreet.store.windows import WindowStore
from broadstreet_models.digests import compute_digest
from broadstreet_models.exposure.facts import RECOVERY, REPORT, Facts, join_facts
from broadstreet_models.exposure.tombstones import DELETE, FORGET, REVISE, SCRUB, SCRUB_TIME
from broadstreet_models.friends import home_areas
from broadstreet_models.friends.label_config import SOURCES
from broadstreet_models.risk import LEVELS
from broadstreet_models.rules import DAY_S


def export_user(store: Store, real_id: str) -> dict[str, Any]:
    """Return every record of the user `real_id`. docs/privacy.md lists the fields."""
    require_history(store)
    user = Pseudonymizer(store.settings).get_stored_id(real_id)
    windows, digest = WindowStore(store), compute_digest(user)
    facts = join_facts([windows.read_user_visits([user]), windows.read_reports({user})])
    quarantined = [
        unpack_facts(post.facts)
        for post in QuarantineStore(store).read_posts().values()
        if post.user_digest == digest
    ]
    return {
        "stored_id": user,
        "risk": read_latest_event(store, user),
        "episode": _export_episode(store, user),
        "forecast": read_forecast(store, user),
        "forecast_inputs": export_forecast_rows(store, digest),
        **_export_facts(store, facts),
        "quarantined": _export_facts(store, join_facts(quarantined)),
        **_export_follows(store, user),
        "friend_labels": _export_labels(store, user),
        "home_area": _export_home_area(store, user),
        **_export_withdrawals(store, digest),
        **export_hashed_records(store, real_id),
    }


def _export_facts(store: Store, facts: Facts) -> dict[str, Any]:
    fields: dict[str, list[dict[str, Any]]]
    fields = {"visits": [], "sick_reports": [], "onsets": [], "recoveries": []}
    cells = iter(describe_cells(facts.cell[facts.is_visit].tolist(), store.settings.cell_m))
    columns = facts.time, facts.post, facts.cell, facts.is_visit
    for time, post, cell, is_visit in zip(*(column.tolist() for column in columns), strict=True):
        record = {"time": format_time(time), "post": str(post)}
        if is_visit:
            fields["visits"].append(record | next(cells))
        elif cell in (REPORT, RECOVERY):
            fields["sick_reports" if cell == REPORT else "recoveries"].append(record)
        else:
            fields["onsets"].append(record | {"onset": format_time(time - (RECOVERY - cell))})
    return {name: sorted(records, key=itemgetter("time")) for name, records in fields.items()}


def _export_episode(store: Store, user: str) -> dict[str, Any] | None:
    [state] = ShardStateStore(store).read_user_states([user]).state
    if not state["as_of"]:
        return None
    return {"as_of": format_time(int(state["as_of"])), "highest_alert": LEVELS[state["peak"]]}


def _export_follows(store: Store, user: str) -> dict[str, Any]:
    keys = [store.format_key("links", user)]
    return {
        name: sorted(set(scan_entries(store, "ZSCAN", keys, score_pattern)[0].names))
        for name, score_pattern in (("following", "[13]"), ("followers", "[23]"))
    }


def _export_labels(store: Store, user: str) -> list[dict[str, Any]]:
    labels, source_by_initial = FriendLabels(store), {source[0]: source for source in SOURCES}
    [(friends, values)] = labels.read(labels.read_generation(), [user])
    codes = (values[start : start + CODE_LENGTH] for start in range(0, len(values), CODE_LENGTH))
    return [
        {
            "friend": friend,
            "local": code[0] == "1",
            "local_by_lpma": code[1] == "1",
            "source": source_by_initial[code[2]],
            "local_to_friend": code[3] == "1",
        }
        for friend, code in sorted(set(zip(friends, codes, strict=True)))
    ]


def _export_home_area(store: Store, user: str) -> dict[str, Any] | None:
    if not len(homes := HomeAreaStore(store).read_user(user)):
        return None
    lat, lon = (round(float(values[0]), 2) for values in home_areas.compute_centers(homes))
    last_day = format_time(int(homes["day"][0]) * DAY_S)[:10]
    return {"lat": lat, "lon": lon, "side_m": home_areas.AREA_M, "last_day": last_day}


def _export_withdrawals(store: Store, digest: int) -> dict[str, Any]:
    rows = Journal(store).read_withdrawals()
    rows = rows[rows["user"] == digest]

    def list_values(kind: int) -> list[int]:
        return sorted(set(rows["post"][rows["kind"] == kind].tolist()))

    return {
        "deleted_posts": list(map(str, list_values(DELETE))),
        "revised_posts": list(map(str, list_values(REVISE))),
        "scrubbed_up_to_posts": list(map(str, list_values(SCRUB))),
        "scrubbed_up_to_times": list(map(format_time, list_values(SCRUB_TIME))),
        "forgotten": bool(list_values(FORGET)),
    }
