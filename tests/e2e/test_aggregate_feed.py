"""`broadstreet feed` with `BROADSTREET_AGGREGATE_ONLY`, on real servers."""

import json
import random

import pytest

from broadstreet.areas import AreaHistory, read_daily_totals
from broadstreet.cli import feed as feed_command
from broadstreet.core.errors import UserError
from broadstreet.core.timestamps import format_time
from tests.support.feeding import (
    build_deletion,
    build_scrub,
    invoke_command,
    write_friends,
    write_lines,
)

START_S = 1_274_140_800
SICK_TEXT = "home sick with the flu, fever and chills"


def create_polygon(west, south, east, north):
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    return {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}


def generate_records():
    """Return posts of every kind, with repeats, followed by notices."""
    rng, posts = random.Random(0), []
    for index in range(1500):
        post = {"user": f"person-{rng.randrange(120)}", "time": format_time(START_S + index * 100)}
        post |= rng.choice([{"id": f"post-{index}"}] * 4 + [{}])
        post |= rng.choice(
            [
                {"text": SICK_TEXT},
                {"text": "nice day"},
                {"text": "private cough", "sick": rng.random() < 0.5},
                {"text": "private cough", "sick": True, "syndrome": "gastrointestinal"},
                {"text": "private", "lang": "es"},
            ]
        )
        point = {"lat": rng.uniform(40.72, 40.74), "lon": rng.uniform(-74, -73.98)}
        box = point | {"untrusted": "place_only", "radius": [0.002, 0.002]}
        posts.append(post | rng.choice([point, point, point, box, {}]))
    deleted = [post for post in posts if "id" in post][:200]
    notices = [build_deletion(post["user"], post["id"]) for post in deleted]
    return [*posts, *posts[:50]], [*notices, build_scrub("person-1", 5)]


def read_area_counts(deployment):
    deployment.drain()
    with deployment.open_store() as store:
        syndromes = [read_daily_totals(store, name) for name in ("respiratory", "gastrointestinal")]
        counts = list(AreaHistory(deployment.settings, store).read_counts())
        return read_daily_totals(store), counts, syndromes


@pytest.mark.parametrize("layout", ["squares", "overlapping polygons and cohort"])
def test_feed_sends_no_identifier_and_area_counts_are_equal(deploy, settings, tmp_path, layout):
    options = {"aggregate_only": True, "partitions": 1}
    if layout != "squares":
        # The center of the second polygon is inside the first.
        features = [
            create_polygon(-73.995, 40.725, -73.985, 40.735),
            create_polygon(-74, 40.72, -73.981, 40.74),
        ]
        areas, cohort = tmp_path / "areas.geojson", tmp_path / "cohort.txt"
        areas.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        cohort.write_text("".join(f"person-{index}\n" for index in range(100)))
        options |= {"areas": str(areas), "cohort": str(cohort)}
    posts, notices = generate_records()
    direct = deploy(prefix=f"{settings.prefix}-direct", **options)
    direct.produce([*notices, *sorted(posts, key=lambda post: post["time"])])
    expected = read_area_counts(direct)
    assert any(row.sick for row in expected[1])
    assert all(any(row.sick for row in totals) for totals in expected[2])

    fed = deploy(**options)
    path = write_lines(tmp_path / "posts.jsonl", [*posts, *notices[::2]])
    follows = write_friends(tmp_path / "friends.csv", [("person-1", "person-2")])
    invoke_command(feed_command, path, "--follows", follows, settings=fed.settings)
    records = fed.read_topic("tweets")
    assert fed.read_topic("follows") == []
    assert not any(word in json.dumps(records) for word in ("person", "post-", "private", "scrub"))
    points = {(record["lat"], record["lon"]) for record in records if "lat" in record}
    assert len(points) < 15
    assert points.isdisjoint((post.get("lat"), post.get("lon")) for post in posts)

    # Another producer repeats and deletes posts that `feed` sent, under their real ids.
    fed.produce([*notices[1::2], *posts[1400:1500]])
    assert read_area_counts(fed) == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"aggregate_only": False}, "AGGREGATE_ONLY"),
        ({"secret_key": "k" * 16}, "SECRET_KEY"),
        ({"area_m": 2000}, "squares of 2000 m"),
    ],
)
def test_feed_refuses_settings_that_differ_from_the_workers(deploy, tmp_path, changes, message):
    deployment = deploy(aggregate_only=True, partitions=1)
    deployment.drain()
    path = write_lines(tmp_path / "posts.jsonl", generate_records()[0][:1])
    with pytest.raises(UserError, match=message):
        invoke_command(feed_command, path, settings=deployment.settings.replace(**changes))
    assert deployment.read_topic("tweets") == []
