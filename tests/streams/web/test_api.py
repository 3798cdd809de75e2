import asyncio
import json

import pytest

from broadstreet.core.timestamps import format_time
from broadstreet.kafka import clients
from broadstreet.kafka.topics import ensure_topics
from broadstreet.schema.records import Follow
from broadstreet.store.follow_graph import FollowGraph
from broadstreet.web.alerts import MAX_ALERTS
from tests.support.areas import (
    HARLEM,
    NOON,
    DirectAggregator,
    aggregate_posts,
    make_baseline_posts,
    make_posts,
)
from tests.support.servers import wait_until
from tests.support.web import fetch_path, run_server


def get_json(url, path):
    response = fetch_path(url, path)
    assert response.status == 200, response.body
    return json.loads(response.body)


def test_counts_are_served_with_small_groups_left_out(store):
    aggregate_posts(
        DirectAggregator(store.settings, store),
        make_baseline_posts(10) + make_posts(103, 26) + make_posts(4, 4, HARLEM),
    )
    with run_server(store.settings) as url:
        days, (area,) = get_json(url, "/api/days"), get_json(url, "/api/areas")
        assert days[-1] == {"day": "2010-05-18", "posts": 103, "sick": 26, "hourly": True}
        assert (area["posts"], area["sick"], area["alarm"]) == (103, 26, ["C1", "C2"])
        assert get_json(url, "/api/hours") == [
            {"id": area["id"], "hour": 12, "posts": 105, "sick": 25}
        ]
        assert [alarm["area"] for alarm in get_json(url, "/api/alarms")] == [area["area"]]
        (feature,) = get_json(url, "/api/areas.geojson?day=2010-05-18")["features"]
        assert feature["geometry"] == area["outline"]
        assert len(fetch_path(url, "/api/areas.csv?day=2010-05-17").body.splitlines()) == 2
        assert get_json(url, "/api/areas?day=1999-01-01") == []


def test_an_empty_deployment_gives_empty_answers(store):
    with run_server(store.settings) as url:
        for name in ("days", "areas", "hours", "alarms", "outlines"):
            assert get_json(url, f"/api/{name}") == []
        unknown = get_json(url, "/api/risk?user=*")
        assert (unknown["known"], unknown["risk"]) == (False, None)


def test_a_stored_user_with_no_risk_is_known(store):
    FollowGraph(store).apply([Follow("ana", "ben", True)])
    with run_server(store.settings) as url:
        found = get_json(url, "/api/risk?user=ana")
        explained = get_json(url, "/api/explain?stored=ana")
    assert (explained["known"], explained["encounter_details"]) == (True, [])
    assert (found["known"], found["risk"]) == (True, None)


@pytest.mark.parametrize("path", ["/api/areas?day=May", "/api/hours?day=", "/api/risk"])
def test_a_bad_parameter_is_answered_with_an_example(store, path):
    with run_server(store.settings) as url:
        response = fetch_path(url, path)
    assert response.status == 400
    assert "as in ?" in json.loads(response.body)["error"]


def test_aggregate_only_serves_nothing_about_users(store):
    with run_server(store.settings.replace(aggregate_only=True)) as url:
        assert (
            fetch_path(url, "/api/risk?user=ana").status
            == fetch_path(url, "/api/alerts").status
            == 404
        )


def test_the_feed_holds_the_newest_alerts_once_each(settings):
    async def publish(numbers):
        await ensure_topics(settings, ["alerts"])
        async with clients.open_producer(settings) as producer:
            await producer.send(settings.topic("alerts"), b"not an alert")
            for n in numbers:
                alert = {
                    "id": str(n),
                    "user": "u",
                    "as_of": format_time(NOON + n),
                    "kind": "raised",
                }
                await producer.send(settings.topic("alerts"), json.dumps(alert).encode(), b"%d" % n)

    def has_alerts_up_to(last):
        found = [int(alert["id"]) for alert in get_json(url, "/api/alerts")]
        return found == list(range(last, last - MAX_ALERTS, -1))

    with run_server(settings) as url:
        assert get_json(url, "/api/alerts") == []
        asyncio.run(publish(range(3000)))
        assert wait_until(lambda: has_alerts_up_to(2999), 20)
        asyncio.run(publish(range(2990, 3010)))
        assert wait_until(lambda: has_alerts_up_to(3009), 20)
