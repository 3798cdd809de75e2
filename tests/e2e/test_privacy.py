"""Withdrawal, consent and pseudonyms, and what Redis and the logs never hold."""

import asyncio
import json
from itertools import pairwise

import pytest
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from broadstreet.kafka import clients
from broadstreet.kafka.topics import TOPICS
from broadstreet.privacy.pseudonyms import Pseudonymizer
from tests.reference import HOUR, Reference
from tests.support.feeding import build_deletion, build_scrub
from tests.support.post_generators import SQUARE, generate_dense_dataset, make_post
from tests.support.servers import wait_until

SECRET_KEY = "a key of at least sixteen characters"
FORGOTTEN_USER = "someone-who-leaves"


def read_levels(deployment):
    deployment.wait_until_drained()
    return {user: risk["level"] for user, risk in deployment.get_state().items()}


def generate_dataset_with_forgotten_user():
    posts, friends = generate_dense_dataset(2, days=2)
    [*_, last_reporter] = [each["user"] for each in posts if each["sick"]]
    posts = [
        each | {"user": FORGOTTEN_USER} if each["user"] == last_reporter else each for each in posts
    ]
    friends = [
        tuple(FORGOTTEN_USER if user == last_reporter else user for user in pair)
        for pair in friends
    ]
    return [*posts, make_post(9999, "last", 48 * HOUR, at={})], friends


@pytest.mark.parametrize("key", [None, SECRET_KEY], ids=["real ids", "pseudonyms"])
def test_notices_withdraw_what_a_post_caused_in_either_order(deploy, key):
    deployment = deploy(secret_key=key)
    ana, ben = map(Pseudonymizer(deployment.settings).get_stored_id, ["ana", "ben"])
    deployment.start_worker()
    deployment.produce([make_post(10, "ana", sick=True), make_post(11, "ben", 60)])
    assert read_levels(deployment) == {ana: "sick", ben: "exposed"}
    deployment.produce([build_scrub("ana", 9), build_deletion("ben", 10)])
    assert read_levels(deployment) == {ana: "sick", ben: "exposed"}
    deployment.produce([build_scrub("ana", 10)])
    assert read_levels(deployment) == {ana: "sick"}
    deployment.produce([build_deletion("ana", 10)])
    assert read_levels(deployment) == {}
    assert [alert["kind"] for alert in deployment.read_topic("alerts")] == ["raised", "cleared"]

    deployment.produce([build_deletion("ana", 12), build_scrub("ana", 13)])
    deployment.wait_until_drained()
    deployment.produce(
        [make_post(n, "ana", sick=True) for n in (10, 12)] + [make_post(13, "ana", 30)]
    )
    assert read_levels(deployment) == {}
    with deployment.open_store() as store:
        windows = [store.format_key("sick"), store.format_key("cell:45371:-62387")]
        assert [m.split()[0].decode() for w in windows for m in store.client.zrange(w, 0, -1)] == [
            ben
        ]


@pytest.mark.parametrize("request_kind", ["with a worker", "without a worker", "by notice"])
def test_forget_removes_the_id_and_redelivery_does_not_restore_it(deployment, request_kind):
    posts, friends = generate_dataset_with_forgotten_user()
    deployment.produce_friendships(friends)
    deployment.produce(posts)
    deployment.drain()
    deployment.run("friends")
    assert FORGOTTEN_USER.encode() in deployment.dump_redis()

    if request_kind != "without a worker":
        deployment.start_worker()
    if request_kind == "by notice":
        deployment.produce([{"user_delete": {"id_str": FORGOTTEN_USER}}])
        deployment.wait_until_drained()
    else:
        deployment.run("forget", FORGOTTEN_USER)
    assert FORGOTTEN_USER.encode() not in deployment.dump_redis()

    def select_encounters(state):  # friend labels change the other counts
        return {user: r["encounters"] for user, r in state.items() if r["encounters"]["12h"]}

    expected = Reference([each for each in posts if each["user"] != FORGOTTEN_USER]).compute_state()
    assert (
        select_encounters(deployment.get_state())
        == select_encounters(expected)
        != select_encounters(Reference(posts).compute_state())
    )
    deployment.produce_friendships(friends)
    deployment.produce(posts)
    deployment.drain() if request_kind == "without a worker" else deployment.wait_until_drained()
    assert FORGOTTEN_USER.encode() not in deployment.dump_redis()


def test_forget_outlasts_the_loss_of_redis(deployment):
    posts, friends = generate_dataset_with_forgotten_user()
    deployment.produce_friendships(friends)
    deployment.produce(posts)
    deployment.run("forget", FORGOTTEN_USER)
    with deployment.open_store() as store:
        store.client.delete(*store.client.keys(store.format_key("*")))
    deployment.drain()
    assert FORGOTTEN_USER.encode() not in deployment.dump_redis()
    assert FORGOTTEN_USER not in json.dumps(deployment.read_topic("risk"))
    deployment.assert_matches_reference(
        [each for each in posts if each["user"] != FORGOTTEN_USER],
        [p for p in friends if FORGOTTEN_USER not in p],
    )


@pytest.mark.parametrize("by_notice", [False, True], ids=["command", "notice"])
def test_forget_erases_a_quarantined_post(deploy, by_notice):
    deployment = deploy(idle_seconds=3600)
    deployment.start_worker()
    deployment.produce(
        [make_post(1, "ana"), make_post(2, "ben"), make_post(3, FORGOTTEN_USER, 9000 * HOUR)],
        partition=0,
    )
    wait_until(lambda: FORGOTTEN_USER.encode() in deployment.dump_redis())
    if by_notice:
        deployment.produce([{"user_delete": {"id_str": FORGOTTEN_USER}}], partition=1)
        wait_until(lambda: FORGOTTEN_USER.encode() not in deployment.dump_redis())
    else:
        deployment.run("forget", FORGOTTEN_USER)
        assert FORGOTTEN_USER.encode() not in deployment.dump_redis()


def test_only_the_cohort_is_processed(deploy, tmp_path):
    posts, friends = generate_dataset_with_forgotten_user()
    cohort = tmp_path / "cohort.csv"
    cohort.write_text("\n".join({each["user"] for each in posts} - {FORGOTTEN_USER}))
    deployment = deploy(cohort=str(cohort))
    deployment.produce_friendships(friends)
    deployment.produce([*posts, build_deletion(FORGOTTEN_USER, 1)])
    deployment.drain()
    assert FORGOTTEN_USER.encode() not in deployment.dump_redis()
    deployment.assert_matches_reference(
        [each for each in posts if each["user"] != FORGOTTEN_USER],
        [p for p in friends if FORGOTTEN_USER not in p],
    )


def test_with_a_key_only_pseudonyms_are_kept_and_commands_take_real_ids(deploy, cli):
    deployment = deploy(secret_key=SECRET_KEY)
    tweet = 1400000000000000001
    deployment.produce_friendships([("ana-real", "ben-real")])
    deployment.produce(
        [make_post(tweet, "ana-real", sick=True), make_post(tweet + 1, "ben-real", 60)]
    )
    deployment.drain()
    output = json.dumps([deployment.read_topic("risk"), deployment.read_topic("alerts")]).encode()
    for secret in (b"-real", str(tweet).encode(), SECRET_KEY.encode()):
        assert secret not in deployment.dump_redis() + output

    ben = json.loads(deployment.run("risk", "ben-real", "--json").stdout)
    assert (ben["level"], ben["sick_friends"]) == ("exposed", 1)
    keyless = cli(
        "risk", "ben-real", settings=deployment.settings.replace(secret_key=None), check=False
    )
    assert keyless.returncode == 1
    assert "BROADSTREET_SECRET_KEY" in keyless.stderr
    deployment.run("forget", "ana-real")
    assert deployment.get_state() == {}


def test_no_text_or_position_is_kept_and_everything_personal_expires(deploy):
    deployment = deploy(log_level="debug")
    worker = deployment.start_worker()
    text = {"text": "zanzibar: home sick with the flu"}
    deployment.produce([make_post(1, "ana", sick=True) | text, make_post(2, "ben", 60) | text])
    deployment.produce(
        [make_post(3, "odd", 900 * 24 * HOUR) | text, make_post(4, "bad") | text | {"lat": 140.758}]
    )
    deployment.wait_until_drained()
    output = worker.stderr + json.dumps(
        [deployment.read_topic(name) for name in ("rejects", "alerts")]
    )
    for secret in ("zanzibar", "40.758", "73.9855"):
        assert secret.encode() not in deployment.dump_redis() + output.encode()

    with deployment.open_store() as store:
        persistent_keys = [
            key for key in store.client.keys(store.format_key("*")) if store.client.ttl(key) == -1
        ]
        assert not any(b"ben" in key + store.client.dump(key) for key in persistent_keys)
        assert not any(b":cell:" in key or b":risk:" in key for key in persistent_keys)
        deployment.produce([make_post(5, "cat", 8 * 24 * HOUR, at={})])
        deployment.wait_until_drained()
        assert [*store.scan_key_suffixes("risk")] == []
        wait_until(lambda: [*store.scan_key_suffixes("cell")] == [])
        assert not store.client.exists(store.format_key("sick"))


def test_aggregate_only_stores_nobody(deploy):
    deployment = deploy(aggregate_only=True)
    deployment.produce_friendships([("person-1", "person-2")])
    deployment.produce([make_post(n, f"person-{n}", n, sick=n < 10) for n in range(20)])
    deployment.produce([build_deletion("person-1", 1), {"user_delete": {"id_str": "person-2"}}])
    deployment.drain()
    assert b"person" not in deployment.dump_redis()
    assert deployment.read_topic("risk") == deployment.read_topic("alerts") == []
    [area] = map(json.loads, deployment.run("areas", "--json").stdout.splitlines())
    assert area["posts"] == 19


def test_ids_that_look_like_keys_or_patterns_touch_nobody_else(deployment):
    users = ["*", "a", "a:b", "{0}", "a*", "[ab]", "a 1 2", "clock", '"\\', "ü{}"]
    posts = [make_post(n, user, n, sick=n % 2 == 0) for n, user in enumerate(users, 1)]
    friends = list(pairwise(users))
    deployment.produce_friendships(friends)
    deployment.produce(posts)
    deployment.drain()
    deployment.run("forget", "*")
    deployment.drain()  # loads everything from Redis again
    assert deployment.get_state() == Reference(posts[1:], friends[1:]).compute_state()


def test_twenty_cross_posts_on_one_point_make_no_encounter(deployment):
    def make_cross_post(number):
        return {
            "id_str": str(number),
            "user": {"id_str": str(number)},
            "created_at": "Wed Jun 02 08:15:00 +0000 2021",
            "text": "home sick with the flu and a fever" if number == 1 else "what a view",
            "source": '<a href="http://instagram.com" rel="nofollow">Instagram</a>',
            "coordinates": {"type": "Point", "coordinates": [SQUARE["lon"], SQUARE["lat"]]},
        }

    deployment.produce([make_cross_post(number) for number in range(1, 21)])
    deployment.drain()
    assert {user: risk["level"] for user, risk in deployment.get_state().items()} == {"1": "sick"}


def test_every_topic_expires_by_arrival_time(deployment):
    async def read_configs():
        async with clients.open_admin(deployment.settings) as admin:
            topics = [deployment.settings.topic(name) for name in TOPICS]
            resources = [ConfigResource(ConfigResourceType.TOPIC, topic) for topic in topics]
            [reply] = await admin.describe_configs(resources)
        return [{entry[0]: entry[1] for entry in resource[-1]} for resource in reply.resources]

    configs = asyncio.run(read_configs())
    assert len(configs) == len(TOPICS)
    for config in configs:
        assert config["retention.ms"] == str(14 * 24 * HOUR * 1000)
        assert config["message.timestamp.type"] == "LogAppendTime"
