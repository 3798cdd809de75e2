"""Outages, full memory and data loss in Kafka and Redis. The worker loses no record."""

import os
import shutil
import time
import urllib.error
import urllib.request
from contextlib import suppress

import pytest
import redis

from tests.support.servers import wait_until

long = pytest.mark.long


def fetch_path(deployment, path):
    try:
        with urllib.request.urlopen(f"http://{deployment.settings.http}{path}") as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def wait_for_probe(deployment, path, status):
    wait_until(lambda: fetch_path(deployment, path)[0] == status, 30, f"{status} from {path}")


def wait_for_progress(deployment):
    before = deployment.get_clock()
    wait_until(lambda: deployment.get_clock() != before, 30, "the clock to move")


def test_redis_is_down_at_start_then_killed_and_restarted_under_load(deploy, own_redis, world):
    deployment = deploy(redis=own_redis.url)
    posts, friends = world
    deployment.produce_friendships(friends)
    own_redis.stop()
    worker = deployment.start("worker")
    worker.wait_for("cannot reach Redis")
    assert (fetch_path(deployment, "/livez")[0], fetch_path(deployment, "/readyz")[0]) == (200, 503)
    own_redis.start()
    wait_for_probe(deployment, "/readyz", 200)
    with deployment.feed_in_background(posts):
        for end, pause_s in ((own_redis.kill, 4), (own_redis.stop, 0)):
            wait_for_progress(deployment)
            end()
            time.sleep(pause_s)
            own_redis.start()
    deployment.wait_until_drained(30)
    deployment.assert_matches_reference(posts, friends, hourly=True)
    counted = f'broadstreet_records_total{{kind="posts"}} {len(posts)}.0'
    wait_until(lambda: counted in fetch_path(deployment, "/metrics")[1], 10, counted)


def test_redis_is_full_and_loses_its_scripts(deploy, own_redis, world):
    deployment = deploy(redis=own_redis.url)
    posts, friends = world
    deployment.produce_friendships(friends)
    worker, admin = deployment.start_worker(), redis.Redis.from_url(own_redis.url)
    with deployment.feed_in_background(posts):
        wait_for_progress(deployment)
        admin.script_flush()
        wait_for_progress(deployment)
        admin.config_set("maxmemory", 1)
        worker.wait_for("maxmemory")
        admin.config_set("maxmemory", 0)
    deployment.wait_until_drained(30)
    deployment.assert_matches_reference(posts, friends, hourly=True)


@pytest.mark.parametrize(
    "loss", ["its last writes", "everything", pytest.param("everything, while running", marks=long)]
)
def test_redis_comes_back_without(deploy, own_redis, world, tmp_path, loss):
    deployment = deploy(redis=own_redis.url)
    posts, friends = world
    deployment.produce_friendships(friends)
    deployment.start_worker()
    log = own_redis.folder / "appendonlydir"
    with deployment.feed_in_background(posts[:300], pause_s=0.03):
        wait_for_progress(deployment)
        shutil.copytree(log, tmp_path / "earlier")  # cut off at any point, as a crash would
    deployment.wait_until_drained()
    before = {alert["id"] for alert in deployment.read_topic("alerts")}

    if loss == "everything, while running":
        redis.Redis.from_url(own_redis.url).flushall()
    else:
        own_redis.kill()
        shutil.rmtree(log)
        if loss == "its last writes":
            shutil.copytree(tmp_path / "earlier", log)
        own_redis.start()
    deployment.wait_until_drained(30)
    repeats = [alert["id"] for alert in deployment.read_topic("alerts")]
    assert len(repeats) > len(set(repeats)) >= len(before)
    deployment.produce(posts[300:])
    deployment.wait_until_drained(30)
    deployment.assert_matches_reference(posts, friends, rebuilt=True)
    assert deployment.get_status()["counts"]["posts"] == len(posts)


def test_a_redis_that_evicts_is_refused(deploy, own_redis):
    admin = redis.Redis.from_url(own_redis.url)
    admin.config_set("maxmemory", "1gb")
    admin.config_set("maxmemory-policy", "volatile-lru")
    worker = deploy(redis=own_redis.url).start_worker(wait=False)
    assert worker.wait(30) == 1
    assert "noeviction" in worker.stderr


@pytest.mark.parametrize("end", ["kill", pytest.param("stop", marks=long)])
def test_kafka_is_down_at_start_then_goes_under_load(deploy, own_kafka, world, end):
    deployment = deploy(kafka=own_kafka.address)
    posts, friends = world
    deployment.produce_friendships(friends)
    own_kafka.stop()
    worker = deployment.start("worker")
    worker.wait_for("cannot reach Kafka")
    own_kafka.start()
    wait_for_probe(deployment, "/readyz", 200)

    deployment.produce(posts[:400])
    getattr(own_kafka, end)()
    wait_for_probe(deployment, "/readyz", 503)
    own_kafka.start()
    deployment.produce(posts[400:])
    deployment.wait_until_drained(60)
    deployment.assert_matches_reference(posts, friends)


@pytest.mark.parametrize("server", ["own_redis", pytest.param("own_kafka", marks=long)])
def test_only_readiness_fails_while_a_server_is_down_and_sigterm_still_works(
    deploy, request, server
):
    own = request.getfixturevalue(server)
    address = {"redis": own.url} if server == "own_redis" else {"kafka": own.address}
    deployment = deploy(session_seconds=1, **address)
    worker = deployment.start("worker")
    worker.wait_for("Working on")
    own.kill()
    wait_for_probe(deployment, "/readyz", 503)
    assert fetch_path(deployment, "/livez")[0] == 200
    worker.signal()
    assert worker.wait(8) == 0


@long
def test_the_probes_respond_while_the_worker_reads_its_files(deploy, tmp_path):
    os.mkfifo(cohort := tmp_path / "cohort.csv")  # reading it blocks
    deployment = deploy(cohort=str(cohort))
    deployment.start("worker")

    def get_status(path):
        with suppress(urllib.error.URLError):
            return fetch_path(deployment, path)[0]

    assert wait_until(lambda: get_status("/livez")) == 200
    assert fetch_path(deployment, "/readyz")[0] == 503
