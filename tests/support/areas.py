"""Posts for the tests of area counts and of the page."""

import json
from itertools import count

import numpy as np

from broadstreet import areas
from broadstreet.core.timestamps import parse_time
from broadstreet.schema.records import Posts
from broadstreet_models.rules import DAY_S

NOON = parse_time("2010-05-18T12:00:00Z")
MIDTOWN = (40.758, -73.9855)
HARLEM = (40.8116, -73.9465)
NO_POINT = (np.nan, np.nan)

_ids = count(1)


class DirectAggregator(areas.AreaAggregator):
    """Runs immediately the calls that a worker sends with the rest of a batch."""

    def __init__(self, settings, store):
        super().__init__(settings, store)
        self._run = store.run_scripts

    def add(self, rows):
        self._run(*self.build_add_calls(rows))

    def withdraw(self, notices):
        self._run(*self.build_withdraw_calls(notices))


def make_posts(user_count, sick=0, at=MIDTOWN, time=NOON, name="u", radius=0.0):
    """Make one post for each of `user_count` users, of which the first `sick` are sick."""
    shared = {"time": time, "at": at, "radius": radius}
    return [
        {"id": str(next(_ids)), "user": f"{name}{n}", "sick": n < sick, **shared}
        for n in range(user_count)
    ]


def make_baseline_posts(days, at=MIDTOWN):
    """Make 100 posts, about 6 of them sick, for each of `days` days before NOON's."""
    return [
        post
        for ago in range(days, 0, -1)
        for post in make_posts(100, 5 + ago % 3, at, NOON - ago * DAY_S)
    ]


def make_post_columns(ids, users, times, lat, lon, radius=0.0, texts=None):
    size = len(ids)
    radius = np.zeros(size) + radius
    return Posts(
        record=np.arange(size),
        id=ids,
        user=users,
        time=np.asarray(times, np.int64),
        text=texts or [""] * size,
        english=np.ones(size, bool),
        verdict=np.full(size, -1, np.int8),
        visit=np.zeros(size, bool),
        refusal=np.zeros(size, np.int8),
        lat=np.asarray(lat, float),
        lon=np.asarray(lon, float),
        lat_radius=radius,
        lon_radius=radius,
    )


def build_rows(aggregator, posts):
    def get_column(field):
        return [post.get(field, "") for post in posts]

    lat, lon = np.array(get_column("at"), float).reshape(-1, 2).T
    batch = make_post_columns(
        get_column("id"),
        get_column("user"),
        get_column("time"),
        lat,
        lon,
        get_column("radius"),
        get_column("text"),
    )
    return aggregator.build_rows(batch, np.array(get_column("sick"), bool))


def aggregate_posts(aggregator, posts, now=None):
    """Add the posts, roll up, and return what was published."""
    published = []
    aggregator.add(build_rows(aggregator, posts))
    aggregator.roll_up(now or max(post["time"] for post in posts), published.extend)
    return published


def make_feature(west, south, east, north, **properties):
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    geometry = {"type": "Polygon", "coordinates": [ring]}
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def save_polygons(directory, *features):
    path = directory / "areas.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return str(path)
