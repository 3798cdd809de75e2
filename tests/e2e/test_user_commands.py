"""`explain`, `trace`, `export` and bulk `forget`."""

import json
from collections import Counter, defaultdict

import numpy as np
import pytest

from broadstreet.privacy.post_digests import PostDigester
from broadstreet.queries.contact_tracing import read_trace_range, trace_contacts
from broadstreet.queries.explanation import explain_risk
from broadstreet.queries.user_export import export_user
from broadstreet.store.checkpoint import read_checkpoint
from broadstreet_models.areas.row_encoding import encode_sick_authors, hash_sick_authors
from broadstreet_models.digests import compute_digest
from tests.reference import HOUR, Reference, format_time
from tests.support.feeding import build_deletion, build_scrub
from tests.support.post_generators import (
    PARK,
    START,
    add_case_updates,
    generate_dense_dataset,
    make_post,
)

DAY = 24 * HOUR
SECRET_KEY = "a key of at least sixteen characters"
SUBJECT = "the-data-subject"


def run_json(deployment, *args):
    return list(map(json.loads, deployment.run(*args).stdout.splitlines()))


def trace_by_brute_force(reference, user, since):
    encounters, last_met = defaultdict(set), defaultdict(int)
    for _, cell, time in (visit for visit in reference.visits if visit[0] == user):
        for other, other_cell, other_time in reference.visits:
            is_near = other_cell == cell and abs(other_time - time) <= HOUR
            if other != user and is_near and time >= since:
                encounters[other].add((cell, time // HOUR))
                last_met[other] = max(last_met[other], time)
    return {other: (len(encounters[other]), format_time(last_met[other])) for other in encounters}


@pytest.mark.parametrize("has_case_updates", [False, True])
def test_explain_and_trace_agree_with_the_reference_for_every_user(deployment, has_case_updates):
    posts, friends = generate_dense_dataset(3, days=9)
    posts = add_case_updates(posts, 3) if has_case_updates else posts
    deployment.produce_friendships(friends)
    deployment.produce(posts)
    deployment.drain()
    reference, encounter_count = Reference(posts, friends), 0
    state = reference.compute_state()
    with deployment.open_store() as store:
        since, until = read_trace_range(store)
        assert (since, until) == (reference.newest - 7 * DAY, reference.newest)
        for user in {post["user"] for post in posts}:
            explanation = explain_risk(store, user, include_cells=False)
            slacks = Counter(detail["slack"] for detail in explanation["encounter_details"])
            counts = {"1h": slacks["1h"], "4h": slacks["1h"] + slacks["4h"], "12h": slacks.total()}
            expected = state.get(user, {"encounters": dict.fromkeys(counts, 0), "level": "none"})
            assert counts == expected["encounters"]
            assert bool(explanation["sick_until"]) == (expected["level"] == "sick")
            assert all("cell" not in detail for detail in explanation["encounter_details"])
            encounter_count += slacks.total()

            contacts = trace_contacts(store, user, since, until, HOUR)
            traced = {row["user"]: (row["encounters"], row["last_met"]) for row in contacts}
            assert traced == trace_by_brute_force(reference, user, since) != {}
    assert encounter_count > 20


def test_commands_take_real_ids_and_explain_names_nobody_else(deploy, cli, tmp_path):
    (cohort := tmp_path / "cohort.csv").write_text("ana\nben\ncat\n")
    deployment = deploy(secret_key=SECRET_KEY, cohort=str(cohort))
    deployment.produce([make_post(1, "cat", at=PARK), make_post(2, "ben", 60, at=PARK)])
    deployment.produce(
        [make_post(3, "ana", 5 * DAY, sick=True), make_post(4, "ben", 5 * DAY + 600)]
    )
    deployment.drain()

    [explanation] = run_json(deployment, "explain", "ben", "--json")
    assert explanation["encounter_details"] == [
        {
            "hour": "2010-05-23T00:00:00Z",
            "slack": "1h",
            "expires": "2010-05-24T00:10:00Z",
            "cell": "45371:-62387",
            "lat": pytest.approx(40.758, abs=0.001),
            "lon": pytest.approx(-73.9855, abs=0.001),
        }
    ]
    table = deployment.run("explain", "ben").stdout
    assert "2010-05-24 00:10" in table
    [other_id] = deployment.get_state().keys() - {explanation["user"]}
    assert other_id not in table + json.dumps(explanation)

    assert [row["user"] for row in run_json(deployment, "trace", "ben", "--json")] == ["ana", "cat"]
    recent = deployment.run("trace", "ben", "--since", "2010-05-20").stdout
    assert "ana" in recent
    assert "cat" not in recent


def test_trace_days_of_0_turns_tracing_off_and_keeps_visits_no_longer_than_the_rules(deploy):
    deployment = deploy(trace_days=0)
    deployment.produce([make_post(1, SUBJECT), make_post(2, "ben", 73 * HOUR)])
    deployment.drain()
    deployment.drain()  # a worker trims by the clock that it has published
    assert SUBJECT.encode() not in deployment.dump_redis()
    assert "TRACE_DAYS=0" in deployment.run("trace", "ben", check=False).stderr


def find_kinds_of_keys_that_mention(store, user):
    """Return the kind of each key whose name or value holds the id or a hash of `user`."""
    client, digest = store.client, compute_digest(user)
    author = PostDigester(store.settings).digest_authors([user])
    needles = (
        user.encode(),
        *(digest.to_bytes(8, order, signed=True) for order in ("little", "big")),
        hash_sick_authors(author).tobytes(),
        *(row.tobytes() for row in encode_sick_authors(author, np.arange(3, dtype=np.uint8))),
    )
    readers = {
        b"string": lambda key: [client.get(key)],
        b"hash": lambda key: sum(client.hgetall(key).items(), ()),
        b"set": client.smembers,
        b"list": lambda key: client.lrange(key, 0, -1),
        b"zset": lambda key: client.zrange(key, 0, -1),
        b"stream": lambda key: [value for _, row in client.xrange(key) for value in row.values()],
    }
    kinds = set()
    for key in client.scan_iter(match=store.format_key("*"), count=5000):
        content = b"\n".join([key, *readers[client.type(key)](key)])
        if any(needle in content for needle in needles):
            parts = key.decode().split(":")
            kinds.add(parts[{"{control}": 2, "areas": -1}.get(parts[1], 1)])
    return kinds


EXPORT_FIELD_BY_KEY_KIND = {
    "risk": "risk",
    "at-risk": "risk",
    "states": "episode",
    "cleared": "episode",
    "cell": "visits",
    "history": "visits",
    "sick": "sick_reports",
    "case-updates": "recoveries",
    "quarantine": "quarantined",
    "links": "following",
    "labels": "friend_labels",
    "homes": "home_area",
    "withdrawn": "deleted_posts",
    "rows": "area_posts",
    "sick-authors": "area_sick_days",
    "forecast": "forecast",
    "forecast-ranking": "forecast",
    "{forecast}": "forecast_inputs",
}


def test_export_covers_every_key_that_mentions_the_user(deployment):
    deployment.produce_friendships([(SUBJECT, "ana"), (SUBJECT, "ben"), ("ana", "ben")])
    deployment.produce([{"follower": "cat", "followee": SUBJECT}], "follows")
    posts = [make_post(10, SUBJECT, 60, sick=True), make_post(11, "ben", 60)]
    posts += [make_post(12, SUBJECT, 50 * HOUR), make_post(13, "ana", 50 * HOUR, sick=True)]
    posts += [make_post(14, "ben", 73 * HOUR), build_deletion(SUBJECT, 5), build_scrub(SUBJECT, 3)]
    deployment.produce(posts, partition=0)
    deployment.drain()
    deployment.run("friends")
    deployment.drain()

    [export] = run_json(deployment, "export", SUBJECT)
    with deployment.open_store() as store:
        kinds = find_kinds_of_keys_that_mention(store, SUBJECT)
        assert read_checkpoint(store).newest == START + 73 * HOUR
        nobody = export_user(store, "nobody")
    assert kinds >= {"risk", "cell", "history", "sick", "links", "labels", "homes", "withdrawn"}
    assert "sick-authors" in kinds
    assert kinds <= EXPORT_FIELD_BY_KEY_KIND.keys()
    for kind in kinds:
        assert export[EXPORT_FIELD_BY_KEY_KIND[kind]] != nobody[EXPORT_FIELD_BY_KEY_KIND[kind]]
    assert [(visit["post"], visit["time"]) for visit in export["visits"]] == [
        ("10", "2010-05-18T00:01:00Z"),
        ("12", "2010-05-20T02:00:00Z"),
    ]
    assert (export["following"], export["followers"]) == (["ana", "ben"], ["ana", "ben", "cat"])
    assert (export["deleted_posts"], export["scrubbed_up_to_posts"]) == (["5"], ["3"])

    deployment.run("forget", SUBJECT)
    with deployment.open_store() as store:
        assert find_kinds_of_keys_that_mention(store, SUBJECT) <= {"forgotten", "withdrawn"}
        assert export_user(store, SUBJECT)["forgotten"]


@pytest.mark.parametrize("aggregate_only", [False, True])
def test_author_hashes_are_exported_and_erased_or_never_stored(deploy, aggregate_only):
    deployment = deploy(secret_key=SECRET_KEY, aggregate_only=aggregate_only)
    posts = [make_post(1, SUBJECT, HOUR, sick=True) | {"syndrome": "respiratory"}]
    deployment.produce([*posts, make_post(2, SUBJECT, 2 * HOUR), make_post(3, "ana", 3 * HOUR)])
    deployment.drain()
    with deployment.open_store() as store:
        if not aggregate_only:
            assert find_kinds_of_keys_that_mention(store, SUBJECT) == {"rows", "sick-authors"}
            [export] = run_json(deployment, "export", SUBJECT)
            assert [(post["hour"], post["syndrome"]) for post in export["area_posts"]] == [
                (1, "respiratory"),
                (2, None),
            ]
            assert export["area_sick_days"] == ["2010-05-18"]
            assert export["recent_author_time"] == "2010-05-18T02:00:00Z"
            deployment.run("forget", SUBJECT)
        assert find_kinds_of_keys_that_mention(store, SUBJECT) == set()


def test_one_call_forgets_1000_users_including_visits_older_than_the_index(deployment, tmp_path):
    users = [f"leaver-{number}" for number in range(1000)]
    posts = [make_post(n, user, n, sick=n % 50 == 0) for n, user in enumerate(users)]
    posts += [make_post(n, user, 4 * DAY + n, sick=n % 50 == 0) for n, user in enumerate(users)]
    kept_posts = [
        make_post(1, "ana", 4 * DAY + 2000, sick=True),
        make_post(2, "ben", 4 * DAY + 2000),
    ]
    deployment.produce_friendships([(user, "ben") for user in users])
    deployment.produce([*posts, *kept_posts])
    deployment.drain()
    (path := tmp_path / "leavers.csv").write_text("user\n" + "\n".join(users[2:]))
    assert "1,000 users" in deployment.run("forget", *users[:3], "--file", path).stderr
    assert b"leaver" not in deployment.dump_redis()
    assert deployment.get_state() == Reference(kept_posts).compute_state()
