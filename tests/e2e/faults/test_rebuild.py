"""Redis is lost after Kafka has deleted old input records."""

import asyncio
import json

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from broadstreet.core.errors import UserError
from broadstreet.jobs import erasure
from broadstreet.kafka import clients
from broadstreet_models.digests import compute_digest
from tests.reference import HOUR, deduplicate_events
from tests.support.post_generators import PARK, make_post

FORGOTTEN_USER = "someone-who-leaves"
SECRET_KEY = "a key of at least sixteen characters"


def delete_records(deployment, name):
    """Delete every record of a single-partition topic, as its retention would."""

    async def delete():
        partition = TopicPartition(deployment.settings.topic(name), 0)
        async with clients.open_admin(deployment.settings) as admin:
            await admin.delete_records({partition: RecordsToDelete(before_offset=-1)})

    asyncio.run(delete())


def delete_keys(deployment):
    with deployment.open_store() as store:
        store.client.delete(*store.client.keys(store.format_key("*")))


def forget_user(deployment, user):
    with deployment.open_store() as store:
        asyncio.run(erasure.erase_users(deployment.settings, store, [user]))


@pytest.mark.parametrize("request_kind", ["command", "notice", "stored before the topic existed"])
def test_erasure_outlasts_redis_and_the_follows_topic(deployment, request_kind):
    deployment.produce([make_post(1, FORGOTTEN_USER, sick=True), make_post(2, "ben", 60)])
    if request_kind == "command":
        forget_user(deployment, FORGOTTEN_USER)
    elif request_kind == "notice":
        deployment.produce([{"user_delete": {"id_str": FORGOTTEN_USER}}], "follows")
        deployment.drain()
    else:
        with deployment.open_store() as store:
            packed = compute_digest(FORGOTTEN_USER).to_bytes(8, "little", signed=True)
            store.client.set(store.format_key("{control}", "forgotten"), packed)
            store.client.hset(store.format_key("{control}", "progress"), "forgotten", len(packed))
        deployment.drain()
    erasures = deployment.read_topic("erasures")
    assert len({erasure["digest"] for erasure in erasures}) == 1
    assert FORGOTTEN_USER not in json.dumps(erasures)

    delete_records(deployment, "follows")
    delete_keys(deployment)
    deployment.produce([make_post(3, FORGOTTEN_USER, 120, sick=True)])
    deployment.drain()
    assert FORGOTTEN_USER.encode() not in deployment.dump_redis()
    assert deployment.get_state() == {}


def test_erasure_is_applied_to_a_restored_backup(deployment):
    deployment.produce_friendships([(FORGOTTEN_USER, "ben")])
    deployment.produce(
        [
            make_post(1, FORGOTTEN_USER, sick=True),
            make_post(2, "ben", 60),
            make_post(3, "cat", 25 * HOUR),
        ]
    )
    deployment.drain()
    with deployment.open_store() as store:
        client = store.client
        keys = client.keys(store.format_key("*"))
        backup = [(key, max(0, client.pttl(key)), client.dump(key)) for key in keys]
        forget_user(deployment, FORGOTTEN_USER)
        delete_records(deployment, "follows")
        delete_keys(deployment)
        for key, ttl_ms, value in backup:
            client.restore(key, ttl_ms, value)
    deployment.drain()
    assert FORGOTTEN_USER.encode() not in deployment.dump_redis()
    assert deployment.get_state() == {}
    assert json.loads(deployment.run("risk", FORGOTTEN_USER, "--json").stdout)["known"] is False


def test_rebuild_with_another_secret_key_is_refused(deployment):
    forget_user(deployment, FORGOTTEN_USER)
    deployment.drain()
    delete_keys(deployment)
    deployment.settings = deployment.settings.replace(secret_key=SECRET_KEY)
    with pytest.raises(UserError, match=r"BROADSTREET_SECRET_KEY .* admitted again"):
        deployment.drain()


def test_forget_without_the_key_before_any_worker_does_not_block_the_workers(deploy):
    forget_user(deploy(), FORGOTTEN_USER)
    deployment = deploy(secret_key=SECRET_KEY)
    deployment.produce([make_post(1, FORGOTTEN_USER, sick=True), make_post(2, "ben", 60)])
    deployment.drain()
    assert deployment.get_state() == {}


def test_rebuild_without_follows_warns_and_clears_unsupported_episodes(deployment):
    deployment.produce_friendships([("ana", "friend")])
    deployment.produce([make_post(1, "ana", sick=True), make_post(2, "neighbour", 60)])
    deployment.produce([make_post(3, "stranger", HOUR + 60, at=PARK)])
    deployment.drain()
    assert deployment.get_state().keys() == {"ana", "friend", "neighbour"}
    assert deployment.get_status()["warnings"] == []

    delete_records(deployment, "follows")
    delete_keys(deployment)
    deployment.drain()
    deployment.drain()  # repeats nothing
    assert deployment.get_state().keys() == {"ana", "neighbour"}
    alerts = deduplicate_events(deployment.read_topic("alerts"))
    assert sorted((alert["user"], alert["kind"]) for alert in alerts) == [
        ("friend", "cleared"),
        ("friend", "raised"),
        ("neighbour", "raised"),
    ]
    [*_, event] = (event for event in deployment.read_topic("risk") if event["user"] == "friend")
    assert (event["level"], event["sick_friends"]) == ("none", 0)
    assert "without 1 follow records" in deployment.run("status").stdout

    deployment.produce_friendships([("ana", "friend")])
    deployment.drain()
    assert deployment.get_state()["friend"]["sick_friends"] == 1
    status = json.loads(deployment.run("status", "--follows-restored", "--json").stdout)
    assert (status["missing_follows"], status["warnings"]) == (None, [])
