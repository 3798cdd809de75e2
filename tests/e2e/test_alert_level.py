"""`ALERT_LEVEL` and `watch --level` drop the alerts below a level."""

import json

from tests.reference import HOUR
from tests.support.post_generators import PARK, make_post


def produce_exposed_and_elevated_users(deployment):
    """Expose `ben` by one encounter, and `cat` by one and then by four sick friends."""
    friends = [f"friend{number}" for number in range(4)]
    deployment.produce_friendships([("cat", friend) for friend in friends])
    deployment.produce(
        [make_post(1, "ana", sick=True), make_post(2, "ben", 60), make_post(3, "cat", 60)]
    )
    deployment.produce([make_post(4, friend, 2 * HOUR, sick=True, at={}) for friend in friends])
    deployment.drain()


def expire_all_exposures(deployment):
    deployment.produce([make_post(hours, "dan", hours * HOUR, at=PARK) for hours in (20, 40, 60)])
    deployment.drain()


def summarize_alerts(alerts):
    return sorted((alert["user"], alert["kind"], alert["level"]) for alert in alerts)


def test_alert_level_drops_lower_alerts_but_no_risk_event(deploy):
    deployment = deploy(alert_level="elevated")
    produce_exposed_and_elevated_users(deployment)
    assert deployment.get_state()["ben"]["level"] == "exposed"
    assert "ben" in {event["user"] for event in deployment.read_topic("risk")}

    deployment = deploy(alert_level="high")  # the open episode is still cleared
    expire_all_exposures(deployment)
    assert summarize_alerts(deployment.read_topic("alerts")) == [
        ("cat", "cleared", "none"),
        ("cat", "raised", "elevated"),
    ]


def test_watch_level_prints_only_episodes_that_reach_it(deploy):
    deployment = deploy(partitions=1)
    produce_exposed_and_elevated_users(deployment)
    expire_all_exposures(deployment)
    assert len(deployment.read_topic("alerts")) == 5
    watcher = deployment.start("watch", "--from-start", "--json", "--level", "elevated")
    watcher.wait_for('"cleared"')
    assert summarize_alerts(map(json.loads, watcher.stdout.splitlines())) == [
        ("cat", "cleared", "none"),
        ("cat", "raised", "elevated"),
    ]
