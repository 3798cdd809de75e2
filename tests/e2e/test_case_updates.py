"""`onset`, `recovered` and `revision`, on real Kafka and real Redis."""

import csv
import random
from itertools import batched

import pytest

from broadstreet.areas import read_daily_totals
from broadstreet.privacy.pseudonyms import Pseudonymizer
from tests.reference import HOUR, Reference, format_time, parse_time
from tests.support.feeding import build_deletion
from tests.support.post_generators import (
    PARK,
    START,
    add_case_updates,
    generate_dense_dataset,
    make_post,
)

SECRET_KEY = "a key of at least sixteen characters"


def drain_levels(deployment, records):
    """Process `records` in a new worker, which loads everything else from Redis."""
    deployment.produce(records)
    deployment.drain()
    return {user: risk["level"] for user, risk in deployment.get_state().items()}


def list_alerts(deployment):
    return [(alert["user"], alert["kind"]) for alert in deployment.read_topic("alerts")]


def test_a_confirmed_case_exposes_earlier_contacts_and_recovery_protects_later_ones(deployment):
    visits = [make_post(1, "ana", 70 * HOUR), make_post(2, "ben", 70 * HOUR + 60)]
    assert drain_levels(deployment, visits) == {}
    result = make_post(3, "ana", 80 * HOUR, sick=True, at={})
    result["onset"] = format_time(START + 8 * HOUR)
    assert drain_levels(deployment, [result]) == {"ana": "sick", "ben": "exposed"}

    recovery = make_post(4, "ana", 81 * HOUR, at={}) | {"recovered": True, "sick": None}
    recovery["text"] = "I have the flu and a fever, was what I said yesterday"
    assert drain_levels(deployment, [recovery]) == {"ben": "exposed"}
    visits = [make_post(5, "ana", 82 * HOUR, at=PARK), make_post(6, "cy", 82 * HOUR, at=PARK)]
    assert drain_levels(deployment, visits) == {"ben": "exposed"}
    assert list_alerts(deployment) == [("ben", "raised")]

    expected = {"ana": "sick", "ben": "exposed", "cy": "exposed"}
    assert drain_levels(deployment, [build_deletion("ana", 4)]) == expected
    assert b"case-updates" in deployment.dump_redis()
    assert drain_levels(deployment, [{"user_delete": {"id_str": "ana"}}]) == {}
    assert b"case-updates" not in deployment.dump_redis()


@pytest.mark.parametrize("key", [None, SECRET_KEY], ids=["plain", "keyed"])
def test_a_revision_of_a_stored_post_is_not_late_and_replaces_it(deploy, key):
    deployment = deploy(secret_key=key)
    ana, ben = Pseudonymizer(deployment.settings).get_stored_ids(["ana", "ben"])
    joke = make_post(1, "ana", sick=True)
    hours = [make_post(hour, "cy", hour * HOUR, at={}) for hour in (20, 30)]
    visits = [make_post(2, "ana", 30 * HOUR), make_post(3, "ben", 30 * HOUR)]
    assert drain_levels(deployment, [joke, *hours, *visits]) == {ana: "sick", ben: "exposed"}
    assert drain_levels(deployment, [joke | {"sick": False, "revision": 1}]) == {}
    assert list_alerts(deployment) == [(ben, "raised"), (ben, "cleared")]
    assert drain_levels(deployment, [joke | {"revision": 2}]) == {ana: "sick", ben: "exposed"}
    assert drain_levels(deployment, [build_deletion("ana", 1)]) == {}
    assert deployment.read_topic("rejects") == []


@pytest.mark.parametrize("aggregate_only", [False, True])
def test_revisions_correct_the_counts_of_an_open_day(deploy, aggregate_only):
    deployment = deploy(aggregate_only=aggregate_only)
    posts = [make_post(number, f"user{number}", number, sick=number < 10) for number in range(30)]
    revisions = [post | {"sick": False, "revision": 2} for post in posts[:3]]
    stale = [post | {"revision": 1} for post in posts[:5]]
    for records in revisions, posts, [*stale, build_deletion("user4", 4)]:
        drain_levels(deployment, records)
    with deployment.open_store() as store:
        assert [(day.posts, day.sick) for day in read_daily_totals(store)] == [(29, 6)]


def test_a_table_with_all_three_fields_matches_the_reference(deployment, tmp_path):
    posts, friends = generate_dense_dataset(3)
    posts = add_case_updates(posts, 3)
    with (path := tmp_path / "posts.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list({name: None for post in posts for name in post}))
        writer.writeheader()
        writer.writerows(posts)
    deployment.produce_friendships(friends)
    deployment.run("feed", path)
    deployment.drain()
    deployment.assert_matches_reference(posts, friends)


@pytest.mark.long
def test_two_workers_match_the_reference_with_repeats_in_any_order(deployment):
    rng = random.Random(1)
    posts, friends = generate_dense_dataset(1)
    posts = add_case_updates(posts, 1)
    records = posts + rng.sample(posts, len(posts) // 4)
    records.sort(key=lambda post: parse_time(post["time"]) + rng.uniform(0, 12 * HOUR))
    deployment.produce_friendships(friends)
    deployment.start_worker()
    deployment.start_worker()
    for batch in batched(records, 100, strict=False):
        deployment.produce(batch)
        deployment.wait_until_drained()
    deployment.assert_matches_reference(posts, friends)
    assert deployment.get_state() == Reference(posts, friends).compute_state() != {}
