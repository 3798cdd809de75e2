"""Posts for the tests of clusters: a 7 by 7 grid of points around Williamsburg."""

import random
from itertools import count, product

from broadstreet.core.timestamps import format_time
from broadstreet_models.rules import DAY_S
from tests.support.areas import NOON, make_posts

WILLIAMSBURG = (40.716, -73.957)
POINTS = [
    (WILLIAMSBURG[0] + 0.018 * north, WILLIAMSBURG[1] + 0.024 * east)
    for north, east in product(range(-3, 4), repeat=2)
]

_group_numbers = count()


def make_group(user_count, sick, day, at=WILLIAMSBURG, **fields):
    """Make a post for each of `user_count` new users, `day` days after NOON."""
    posts = make_posts(user_count, sick, at, NOON + day * DAY_S, f"g{next(_group_numbers)}-")
    return [post | fields for post in posts]


def make_background(days, seed=0, user_count=12):
    """Make `user_count` posts at each of POINTS on each of `days`, 3% of them sick."""
    rng = random.Random(seed)
    return [
        post
        for day, point in product(days, POINTS)
        for post in make_group(user_count, rng.binomialvariate(user_count, 0.03), day, point)
    ]


def to_records(posts):
    """Convert `posts` to input records, in time order."""
    return [
        {field: post[field] for field in ("id", "user", "sick", "syndrome") if field in post}
        | {"time": format_time(post["time"]), "text": post.get("text", "")}
        | dict(zip(("lat", "lon"), post["at"], strict=True))
        for post in sorted(posts, key=lambda post: post["time"])
    ]
