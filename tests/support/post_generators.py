"""Generated posts: few enough for the reference, and dense enough to reach every edge case."""

import random

from tests.reference import HOUR, format_time, parse_time

START = parse_time("2010-05-18T00:00:00Z")
SQUARE = {"lat": 40.758, "lon": -73.9855}
PARK = {"lat": 40.7061, "lon": -74.0087}


def make_post(number, user, after_s=0, *, sick=False, at=SQUARE):
    """Return a plain post with the id `number`, dated `after_s` after START, at the point `at`."""
    return {
        "id": str(number),
        "user": user,
        "time": format_time(START + after_s),
        "sick": sick,
        **at,
    }


def generate_dense_dataset(seed, *, days=4, user_count=25, posts_per_day=100, cell_count=4):
    """Return posts in time order, and friendships. Times cluster at half-hour boundaries."""
    rng = random.Random(seed)
    users = [f"p{number}" for number in range(user_count)]
    points = [{"lat": 40.7 + number / 100, "lon": -74.0} for number in range(cell_count)]
    times = sorted(
        rng.randrange(1, days * 48) * HOUR // 2 + rng.choice([0, 0, 1, -1, 700])
        for _ in range(days * posts_per_day)
    )
    sick_fraction = rng.choice([0.15, 0.4]) * user_count / posts_per_day
    posts = [
        make_post(
            number,
            rng.choice(users),
            time,
            sick=rng.random() < sick_fraction,
            at=rng.choice([*points, points[0], {}]),
        )
        for number, time in enumerate(times, 1)
    ]
    friends = sorted({tuple(sorted(rng.sample(users, 2))) for _ in range(user_count * 2)})
    return posts, friends


def add_case_updates(posts, seed):
    """Return `posts` in time order, with random onsets, recoveries and revisions added."""
    rng = random.Random(seed)
    points = [{key: post[key] for key in ("lat", "lon") if key in post} for post in posts]

    def randomize_case(post):
        post, time = dict(post), parse_time(post["time"])
        if post["sick"] and rng.random() < 0.4:
            post["onset"] = format_time(time - rng.choice([1, HOUR, 20 * HOUR, 14 * 24 * HOUR]))
        elif not post["sick"] and rng.random() < 0.15:
            post["recovered"] = True
        return post

    revisions = [
        make_post(
            post["id"],
            post["user"],
            parse_time(post["time"]) - START + rng.choice([0, 0, 600]),
            sick=rng.random() < 0.3,
            at=rng.choice(points),
        )
        | {"revision": rng.choice([1, 1, 2, 1000])}
        for post in rng.choices(
            posts[::4] + [post for post in posts if post["sick"]], k=len(posts) // 5
        )
    ]
    return sorted(map(randomize_case, posts + revisions), key=lambda post: post["time"])
