"""Area counting in a worker."""

import json

from broadstreet.areas import read_daily_totals
from broadstreet.core.timestamps import format_time
from broadstreet.store.area_counts import AreaStore
from tests.reference import Reference
from tests.support.areas import HARLEM, MIDTOWN, NOON, make_posts
from tests.support.post_generators import make_post
from tests.support.servers import wait_until
from tests.support.web import fetch_path, run_server


def test_a_failing_roll_up_does_not_stop_risk_and_is_retried(deployment):
    posts = [make_post(number, f"user{number}", number, sick=number == 1) for number in range(1, 8)]
    with deployment.open_store() as store:
        corrupt_key = store.format_key("areas", "days")
        store.client.set(corrupt_key, "not a sorted set")
        worker = deployment.start_worker()
        deployment.produce(posts[:3])
        worker.wait_for("Area roll-up failed")
        deployment.produce(posts[3:])
        deployment.wait_until_drained()
        assert deployment.get_state() == Reference(posts, []).compute_state() != {}
        store.client.delete(corrupt_key)
        wait_until(AreaStore(store).read_sums, 30, "the roll-up")
        assert [day.posts for day in read_daily_totals(store)] == [7]


def test_served_counters_exclude_the_suppressed_group(deployment):
    deployment.produce(
        {"user": post["user"], "time": format_time(NOON), "text": "", "sick": post["sick"]}
        | dict(zip(("lat", "lon"), post["at"], strict=True))
        for post in make_posts(20, 6, MIDTOWN) + make_posts(3, 2, HARLEM, name="v")
    )
    deployment.drain()
    assert deployment.get_status()["counts"]["sick"] == 8
    with run_server(deployment.settings) as url:
        counts = json.loads(fetch_path(url, "/api/status").body)["counts"]
    assert (counts["posts"], counts["sick"], counts["visits"]) == (20, 6, 0)
