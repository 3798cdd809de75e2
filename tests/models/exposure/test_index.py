"""The incremental index against the brute-force reference, on small dense datasets."""

import json
import random
from itertools import batched, compress

import numpy as np
import pytest

from broadstreet.schema.event_encoder import EventEncoder
from broadstreet_models.digests import compute_digest
from broadstreet_models.exposure.facts import RECOVERY, REPORT, Facts
from broadstreet_models.exposure.index import ExposureIndex
from broadstreet_models.exposure.tables import NEVER
from broadstreet_models.exposure.tombstones import (
    DELETE,
    FORGET,
    REVISE,
    SCRUB,
    WITHDRAWAL,
    encode_revisions,
)
from broadstreet_models.forecast.snapshot import take_snapshot
from broadstreet_models.risk import compute_probability
from broadstreet_models.rules import DAY_S, HOUR_S, Curves, Rules
from tests.reference import Reference, compute_cell, derive_state, parse_time
from tests.support.post_generators import (
    PARK,
    SQUARE,
    START,
    add_case_updates,
    generate_dense_dataset,
    make_post,
)

RULES = Rules()


def list_fact_cells(post):
    """Return the `cell` of each fact of `post`."""
    cells = [REPORT] * post["sick"] + [RECOVERY] * post.get("recovered", False)
    if "onset" in post:
        cells.append(RECOVERY - (parse_time(post["time"]) - parse_time(post["onset"])))
    if "lat" in post:
        cells.append(hash(compute_cell(post["lat"], post["lon"])) >> 8)
    return cells


def encode_post(post):
    return int(
        encode_revisions(np.array([int(post["id"])]), np.array([post.get("revision", 0)]))[0]
    )


class IndexDriver:
    """Drives an index as a worker does, and collects its events."""

    def __init__(self, friends, resume_at=(0,)):
        self.exposure, self.events = ExposureIndex(RULES, Curves(), resume_at), []
        self.friends = Reference([], friends).friends

    def add(self, posts):
        rows = [(post, cell_id) for post in posts for cell_id in list_fact_cells(post)]
        columns = [(cell_id, parse_time(post["time"]), encode_post(post)) for post, cell_id in rows]
        columns = np.array(columns, np.int64).reshape(-1, 3).T
        for post in posts:
            if post.get("revision"):
                self.withdraw(REVISE, post["user"], encode_post(post))
        self.exposure.add(Facts([post["user"] for post, _ in rows], *columns))
        sick = self.exposure.list_reporters([post["user"] for post in posts if post["sick"]])
        self.exposure.set_contacts(sick, [sorted(self.friends[user]) for user in sick])

    def advance(self, target):
        changes = self.exposure.advance(target)
        assert self.exposure.now == target
        self.events += map(json.loads, EventEncoder(RULES, Curves()).encode_events(changes))

    def withdraw(self, kind, user, post=0):
        self.exposure.withdrawals.add(np.array([(kind, compute_digest(user), post)], WITHDRAWAL))
        self.exposure.withdraw([user])


@pytest.mark.parametrize(
    ("encounters", "friends", "expected"),
    [
        (0, 0, 0.011),
        (1, 0, 0.011622),
        (13, 0, 0.022486),
        (41, 0, 0.104888),
        (0, 1, 0.012522),
        (0, 4, 0.023551),
        (8, 5, 0.037444),
        (82, 0, 1),
        (50_000, 100_000, 1),
    ],
)
def test_probability_follows_the_published_curves(encounters, friends, expected):
    assert round(compute_probability(encounters, friends, 1, Curves()), 6) == expected


@pytest.mark.parametrize("seed", range(15))
def test_state_matches_the_reference_at_every_full_hour_of_a_backlog(seed):
    posts, friends = generate_dense_dataset(seed)
    reference, driver = Reference(posts, friends), IndexDriver(friends)
    driver.add(posts)
    driver.advance(reference.newest + 3 * DAY_S)
    for hour in range(START, reference.newest + 3 * DAY_S, HOUR_S):
        assert derive_state(driver.events, hour) == reference.compute_state(hour)


@pytest.mark.parametrize("seed", range(30))
def test_state_matches_the_reference_after_every_batch_in_any_order(seed):
    rng = random.Random(seed)
    posts, friends = generate_dense_dataset(seed, days=7)
    posts += rng.sample(posts, len(posts) // 4)
    posts.sort(key=lambda post: parse_time(post["time"]) + rng.uniform(0, DAY_S))
    driver, arrived, now = IndexDriver(friends), 0, 0
    while arrived < len(posts):
        batch = posts[arrived : arrived + rng.choice([1, 3, 40])]
        arrived += len(batch)
        reference = Reference(posts[:arrived], friends)
        driver.add(batch)
        now = max(now, reference.newest - rng.choice([0, 0, 5 * HOUR_S]))
        driver.advance(now)
        assert derive_state(driver.events) == reference.compute_state(now)
        if rng.random() < 0.3:
            driver.exposure.expire(now)
    assert len({event["id"] for event in driver.events}) == len(driver.events)


@pytest.mark.parametrize("seed", range(15))
def test_withdrawals_apply_in_either_order_of_arrival(seed):
    rng = random.Random(seed)
    posts, friends = generate_dense_dataset(seed, days=2)
    deleted, scrubbed = rng.sample(posts, 40), rng.choice(posts)
    forgotten = rng.choice([post["user"] for post in posts if post["sick"]])
    steps = [(DELETE, post["user"], int(post["id"])) for post in deleted]
    steps += [(SCRUB, scrubbed["user"], int(scrubbed["id"])), (FORGET, forgotten)]
    steps += [posts[start : start + 20] for start in range(0, len(posts), 20)] * 2
    rng.shuffle(steps)
    driver, now = IndexDriver(friends), Reference(posts).newest - 3 * HOUR_S
    for step in steps:
        driver.add(step) if isinstance(step, list) else driver.withdraw(*step)
        driver.advance(now)

    remaining_posts = [
        dict(post) for post in posts if post not in deleted and post["user"] != forgotten
    ]
    for each in remaining_posts:
        if each["user"] == scrubbed["user"] and int(each["id"]) <= int(scrubbed["id"]):
            each.pop("lat", None)
    assert derive_state(driver.events) == Reference(remaining_posts, friends).compute_state(now)


@pytest.mark.parametrize("seed", range(12))
def test_bursts_from_one_account_match_the_reference_through_deletions(seed):
    rng = random.Random(seed)
    posts, friends = generate_dense_dataset(
        seed, days=3, user_count=6, posts_per_day=15, cell_count=2
    )
    points = [{"lat": 40.7 + index / 100, "lon": -74.0} for index in range(2)]
    for start_s in rng.sample(range(0, 3 * DAY_S, 1000), 6):
        for _ in range(25):
            time_s, sick = start_s + rng.randrange(2 * HOUR_S), rng.random() < 0.1
            posts.append(make_post(len(posts) + 1, "p0", time_s, sick=sick, at=rng.choice(points)))
    posts.sort(key=lambda each: parse_time(each["time"]) + rng.uniform(0, 3 * HOUR_S))
    driver, stored, now = IndexDriver(friends), [], 0
    for batch in batched(posts, 5, strict=False):
        driver.add(batch)
        stored += batch
        for deleted in rng.sample(stored[-30:], 2):
            driver.withdraw(DELETE, deleted["user"], int(deleted["id"]))
            stored.remove(deleted)
        now = max(now, *(parse_time(each["time"]) for each in batch))
        driver.advance(now)
        assert derive_state(driver.events) == Reference(stored, friends).compute_state(now)


def test_many_posts_in_one_second_count_once_and_can_all_be_deleted():
    burst = [make_post(number, "ana", sick=True) for number in range(1, 201)]
    others = [
        make_post(300, "ben", 60),
        make_post(301, "cy", 60, at=PARK),
        make_post(302, "ana", 9, at=SQUARE),
    ]
    driver = IndexDriver([])
    for posts in (burst, burst[::-1], others):
        driver.add(posts)
        driver.advance(START + 60)
    assert derive_state(driver.events) == Reference(burst + others).compute_state()
    for each in burst:
        driver.withdraw(DELETE, "ana", int(each["id"]))
    driver.advance(START + 60)
    assert derive_state(driver.events) == {}


@pytest.mark.parametrize("seed", range(5))
def test_updating_some_contacts_keeps_the_others(seed):
    rng = random.Random(seed)
    posts, friends = generate_dense_dataset(seed, days=2)
    driver, now, friends = IndexDriver(friends), Reference(posts).newest, set(friends)
    driver.add(posts)
    users = sorted({each["user"] for each in posts})
    for _ in range(20):
        candidates = sorted(rng.sample(users, 5))
        friends ^= {tuple(candidates[:2]), tuple(candidates[3:])}
        reference = Reference(posts, friends)
        for user in driver.exposure.list_reporters(candidates):
            contacts = sorted(reference.friends[user].intersection(candidates))
            driver.exposure.update_contacts(user, candidates, contacts)
        driver.advance(now)
        assert derive_state(driver.events) == reference.compute_state(now)
        if rng.random() < 0.2:
            driver.exposure.expire(now)


@pytest.mark.parametrize("seed", range(20))
def test_onsets_recoveries_and_revisions_match_the_reference_in_any_order(seed):
    rng = random.Random(seed)
    posts, friends = generate_dense_dataset(seed, days=6, user_count=10, posts_per_day=50)
    posts = add_case_updates(posts, seed)
    posts += rng.sample(posts, len(posts) // 4)
    posts.sort(key=lambda post: parse_time(post["time"]) + rng.uniform(0, DAY_S))
    driver, stored, deleted_ids, now = IndexDriver(friends), [], set(), 0
    for batch in batched(posts, rng.choice([2, 15]), strict=False):
        driver.add(batch)
        stored += batch
        if rng.random() < 0.3:
            deleted = rng.choice(stored[-30:])
            deleted_ids.add(deleted["id"])
            driver.withdraw(DELETE, deleted["user"], int(deleted["id"]))
        now = max(now, parse_time(batch[0]["time"]))
        driver.advance(now)
        reference = Reference([post for post in stored if post["id"] not in deleted_ids], friends)
        assert derive_state(driver.events) == reference.compute_state(now)
        if rng.random() < 0.2:
            driver.exposure.expire(now)


@pytest.mark.parametrize("seed", range(5))
def test_an_onset_changes_no_state_or_past_count_before_its_post(seed):
    posts, friends = generate_dense_dataset(seed)
    posts = add_case_updates(posts, seed)
    reference, driver = Reference(posts, friends), IndexDriver(friends)
    driver.add(posts)
    for now in range(START + DAY_S, reference.newest, 5 * HOUR_S):
        driver.advance(now)
        assert derive_state(driver.events) == reference.compute_state(now)
        users, past_state = (
            driver.exposure.export_tables(0, 0).users.tolist(),
            reference.compute_state(now - DAY_S),
        )
        counts = driver.exposure.count_at(np.arange(len(users)), now - DAY_S)
        assert counts[:, :3].tolist() == [
            list(past_state[user]["encounters"].values()) if user in past_state else [0] * 3
            for user in users
        ]


@pytest.mark.parametrize("seed", range(4))
def test_owned_states_match_the_reference_as_shards_are_reassigned(seed):
    rng = random.Random(seed)
    posts, friends = generate_dense_dataset(seed)
    reference, driver = Reference(posts, friends), IndexDriver(friends, [NEVER] * 3)
    for now in range(START + DAY_S, reference.newest, 7 * HOUR_S):
        was_owned = driver.exposure.export_tables(0, 0).is_owned.any()
        shards = rng.sample(range(3), rng.randint(1, 2))
        resume_at = [now - 9 * HOUR_S if shard in shards else NEVER for shard in range(3)]
        if was_owned:  # as after a rebalance in which every shard was released first
            driver.exposure.reassign_shards([NEVER] * 3, now - 9 * HOUR_S)
        driver.exposure.reassign_shards(resume_at, now - 9 * HOUR_S)
        driver.events.clear()
        driver.add(posts)
        driver.advance(now)
        expected = reference.compute_state(now)
        expected = {
            user: risk for user, risk in expected.items() if compute_digest(user) % 3 in shards
        }
        assert derive_state(driver.events) == expected


def test_compaction_keeps_only_the_visits_of_owned_users_and_reporters():
    users = [f"user{number}" for number in range(20)]
    posts = [make_post(number, user, sick=number < 5) for number, user in enumerate(users)]
    driver = IndexDriver([], [0, NEVER])
    driver.add(posts)
    driver.exposure.expire(START)
    expected = {*users[:5], *(user for user in users if compute_digest(user) % 2 == 0)}
    assert set(driver.exposure.export_tables(0, NEVER).users) == expected != set(users)


def test_shards_split_the_users_and_resume_at_their_own_times():
    posts, friends = generate_dense_dataset(1)
    reference, later = Reference(posts, friends), START + 30 * HOUR_S
    drivers = [IndexDriver(friends, [0, later, NEVER]), IndexDriver(friends, [NEVER, NEVER, 0])]
    for driver in drivers:
        driver.add(posts)
        driver.advance(reference.newest)
    events = drivers[0].events + drivers[1].events
    assert len({event["id"] for event in events}) == len(events)
    assert derive_state(events) == reference.compute_state()
    assert (
        min(parse_time(e["as_of"]) for e in events if compute_digest(e["user"]) % 3 == 1) == later
    )


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("delay_s", [0, 30 * HOUR_S])
def test_outcomes_pair_the_previous_days_counts_with_later_reports(seed, delay_s):
    posts, friends = generate_dense_dataset(seed, days=6)
    reference, driver = Reference(posts, friends), IndexDriver(friends)
    driver.add(posts)
    for now in range(START + DAY_S, reference.newest, DAY_S):
        driver.advance(now + delay_s)
        assert derive_state(driver.events) == reference.compute_state(now + delay_s)
        previous_day, expected = now - DAY_S, {}
        state = reference.compute_state(previous_day)
        for user in {
            user
            for user, _, time in reference.visits
            if previous_day - DAY_S < time <= previous_day
        }:
            if not reference.is_sick(user, previous_day):
                risk = state.get(user)
                counts = [0] * 5
                if risk:
                    counts[:3] = risk["encounters"].values()
                    counts[3:] = risk["sick_friends"], risk["sick_friends_unmet"]
                expected[user] = (
                    counts,
                    any(previous_day < s <= now for s in reference.reports[user]),
                )
        users, rows, _ = take_snapshot(driver.exposure, now)
        pairs = zip(rows["census_counts"].tolist(), rows["fell_sick"].tolist(), strict=True)
        assert dict(compress(zip(users, pairs, strict=True), rows["in_census"])) == expected
        driver.exposure.expire(now)
