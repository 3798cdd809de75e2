"""Crowds and long runs stay bounded."""

import time

import psutil
import pytest
import redis

from broadstreet_models.city import PAPER, City
from tests.reference import HOUR
from tests.support.post_generators import PARK, make_post

pytestmark = pytest.mark.long


def test_a_stadium_neither_blocks_redis_nor_starves_other_cells(deploy, own_redis):
    deployment = deploy(redis=own_redis.url, session_seconds=10)
    admin = redis.Redis.from_url(own_redis.url)
    deployment.start_worker()
    crowd = [make_post(n, f"fan{n}", n % 1800) for n in range(1, 49_501)]
    deployment.produce([*crowd, make_post(0, "clock", HOUR - 1, at={})])
    deployment.wait_until_drained()

    # Each wave of the sick changes every fan's risk, and one other person's, elsewhere.
    for wave in range(10):
        sick = [make_post(60_000 + n, f"sick{wave}-{n}", 1800, sick=True) for n in range(50)]
        location = {"lat": PARK["lat"] - wave / 100, "lon": PARK["lon"]}
        pair = [
            make_post(1, f"ana{wave}", sick=True, at=location),
            make_post(2, f"ben{wave}", at=location),
        ]
        deployment.produce([*sick, *pair])
        deployment.wait_until_drained(20)
        with deployment.open_store() as store:
            assert store.client.exists(store.format_key("risk", f"ben{wave}"))

    state = deployment.get_state()
    assert {state[f"fan{n}"]["encounters"]["1h"] for n in range(1, 49_501)} == {500}
    assert state["sick0-0"]["encounters"]["1h"] == 499
    # Blocked means long enough for a client to time out, which is far above any noise.
    assert [entry for entry in admin.slowlog_get(128) if entry["duration"] > 500_000] == []


@pytest.mark.timeout(600)
def test_memory_levels_off_over_a_month_and_while_idle(deploy, own_redis):
    deployment = deploy(redis=own_redis.url, session_seconds=10)
    admin, city = redis.Redis.from_url(own_redis.url), City(PAPER.scaled(0.1))
    worker = psutil.Process(deployment.start_worker().pid)
    deployment.produce(city.follow_records(), "follows")

    def measure_memory():
        deployment.wait_until_drained()
        return worker.memory_info().rss, admin.info("memory")["used_memory"]

    days, day = [], []
    for hour, posts in enumerate(city.hours(), 1):
        day += posts.records()
        if hour % 24 == 0:
            deployment.produce(day)
            day.clear()
            days.append(measure_memory())
    time.sleep(20)
    for second_week, last_week, idle in zip(
        map(max, zip(*days[7:14], strict=True)),
        map(max, zip(*days[-7:], strict=True)),
        measure_memory(),
        strict=True,
    ):
        assert idle < 1.02 * last_week < 1.25 * second_week
