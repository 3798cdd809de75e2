import json
import random
from collections import Counter
from contextlib import closing
from datetime import date

import numpy as np
import pytest

from broadstreet.areas import AreaHistory, compute_fingerprint, read_daily_totals, rollup, rows
from broadstreet.core.errors import UserError
from broadstreet.core.timestamps import parse_time
from broadstreet.schema.records import Notice
from broadstreet.store import area_counts
from broadstreet.store.area_counts import STORED_ROW
from broadstreet.store.connection import FencedError, Store
from broadstreet_models.areas.row_encoding import BUCKET_SHIFT
from broadstreet_models.rules import DAY_S, HOUR_S
from tests.support.areas import (
    HARLEM,
    MIDTOWN,
    NO_POINT,
    NOON,
    DirectAggregator,
    aggregate_posts,
    build_rows,
    make_baseline_posts,
    make_posts,
)

DAY = date(2010, 5, 18)


@pytest.fixture
def aggregator(store):
    return DirectAggregator(store.settings, store)


def read_counts(store):
    return [(row.posts, row.sick) for row in AreaHistory(store.settings, store).read_counts()]


def read_totals(store):
    return [(day.posts, day.sick) for day in read_daily_totals(store)]


def make_deletion(post):
    return Notice("delete", post["user"], post["id"])


@pytest.mark.parametrize("seed", range(3))
def test_order_duplicates_batches_and_workers_change_no_count(any_store, seed):
    store, rng = any_store, random.Random(seed)
    posts = [
        post
        for hour in range(0, 36, 3)
        for at in (MIDTOWN, HARLEM, NO_POINT)
        for post in make_posts(rng.randint(12, 30), rng.randint(7, 12), at, NOON + hour * HOUR_S)
    ]
    deleted = rng.sample(posts, 30)
    arrivals = [*posts, *rng.choices(posts, k=300), *map(make_deletion, deleted)]
    rng.shuffle(arrivals)
    workers = [DirectAggregator(store.settings, store) for _ in range(3)]
    for start in range(0, len(arrivals), 50):
        batch, worker = arrivals[start : start + 50], rng.choice(workers)
        worker.withdraw([one for one in batch if isinstance(one, Notice)])
        worker.add(build_rows(worker, [one for one in batch if isinstance(one, dict)]))
        rng.choice(workers).roll_up(NOON + 33 * HOUR_S, None)

    def count_expected(posts, key):
        all_counts, sick = Counter(map(key, posts)), Counter(key(p) for p in posts if p["sick"])
        return [(all_counts[group], sick[group]) for group in sorted(all_counts)]

    remaining = [post for post in posts if post not in deleted]
    located = [post for post in remaining if post["at"] != NO_POINT]
    assert read_totals(store) == count_expected(remaining, lambda post: post["time"] // DAY_S)
    assert read_counts(store) == count_expected(
        located, lambda post: (post["time"] // DAY_S, post["at"])
    )


def test_a_duplicate_that_is_classified_differently_counts_once_as_sick(aggregator, store):
    posts = make_posts(10, sick=5)
    aggregate_posts(aggregator, posts)
    aggregate_posts(aggregator, [post | {"sick": not post["sick"]} for post in posts])
    assert read_counts(store) == [(10, 10)]


def test_posts_without_ids_are_distinguished_by_content(aggregator, store):
    posts = [post | {"id": ""} for post in make_posts(6)]
    others = [
        posts[0] | change
        for change in ({"text": "é"}, {"time": NOON + 1}, {"at": (40.7581, -73.9855)})
    ]
    aggregate_posts(aggregator, (posts + others) * 2)
    assert read_totals(store) == [(9, 0)]


def test_two_users_may_give_their_posts_the_same_id(aggregator, store):
    aggregate_posts(aggregator, [post | {"id": "1"} for post in make_posts(6)])
    assert read_totals(store) == [(6, 0)]


def test_people_are_counted_and_not_posts(aggregator, store):
    few = [post for _ in range(10) for post in make_posts(4, sick=4, at=HARLEM)]
    enough = [post for _ in range(10) for post in make_posts(5, sick=4)]
    aggregate_posts(aggregator, few + enough)
    assert read_counts(store) == [(50, None)]
    assert [
        (row.posts, row.sick) for row in AreaHistory(store.settings, store).read_hours(DAY)
    ] == [(50, None)]


@pytest.mark.parametrize(
    ("remainder", "total"),
    [
        (make_posts(3, 1, HARLEM), (20, 6)),
        (make_posts(3, 1, HARLEM) + make_posts(9, 9, NO_POINT), (32, 16)),
        (make_posts(3, 1, NO_POINT), (20, 6)),
        (make_posts(3, 2, HARLEM) + make_posts(9, 0, NO_POINT), (32, 6)),
        (make_posts(9, 1, HARLEM), (29, 6)),
    ],
)
def test_totals_do_not_reveal_a_small_group(aggregator, store, remainder, total):
    aggregate_posts(aggregator, make_posts(20, 6) + remainder)
    assert read_totals(store) == [total]


def test_a_feed_from_one_area_does_not_reveal_its_few_sick(aggregator, store):
    aggregate_posts(aggregator, make_posts(20, 2))
    assert read_totals(store) == read_counts(store) == [(20, None)]


def test_hours_are_rounded_so_that_a_single_post_has_no_hour(aggregator, store):
    aggregate_posts(aggregator, make_posts(11, 7) + make_posts(1, time=NOON + HOUR_S))
    hours = AreaHistory(store.settings, store).read_hours(DAY)
    assert [(row.hour, row.posts, row.sick) for row in hours] == [(12, 10, 5)]


def test_a_place_counts_where_its_box_fits(aggregator, store):
    middle = (40.761, -73.987)
    block, borough = make_posts(6, at=middle, radius=0.001), make_posts(7, at=middle, radius=0.1)
    aggregate_posts(aggregator, block + borough + make_posts(8, at=(0, 0)))
    assert read_counts(store) == [(6, None)]
    assert read_totals(store) == [(21, 0)]


def test_days_are_local_through_a_daylight_saving_transition(store):
    aggregator = DirectAggregator(store.settings.replace(timezone="America/New_York"), store)
    times = ["07T03:59:59", "07T04:00:00", "08T04:59:59", "08T05:00:00"]
    aggregate_posts(
        aggregator, [p for t in times for p in make_posts(6, time=parse_time(f"2010-11-{t}Z"))]
    )
    assert [(day.day.day, day.posts) for day in read_daily_totals(store)] == [
        (6, 6),
        (7, 12),
        (8, 6),
    ]


def test_a_gap_is_not_a_zero_and_days_ahead_of_the_clock_wait(aggregator, store):
    posts = [post for day in (0, 2, 90) for post in make_posts(6, time=NOON + day * DAY_S)]
    aggregate_posts(aggregator, posts, now=NOON + 2 * DAY_S)
    assert read_totals(store) == [(6, 0), (None, None), (6, 0)]
    aggregator.roll_up(NOON + 400 * DAY_S, None)
    assert read_totals(store)[90] == (6, 0)
    assert not [key for key in store.scan_key_suffixes("areas") if key.endswith("rows")]


def test_a_day_takes_late_posts_until_it_closes_and_none_after(any_store):
    store, aggregator = any_store, DirectAggregator(any_store.settings, any_store)
    first, closes = make_posts(6), NOON + 36 * HOUR_S
    aggregate_posts(aggregator, first, now=closes - 1)
    aggregate_posts(aggregator, make_posts(2), now=closes)
    assert read_counts(store) == [(8, None)]

    rebuilt = DirectAggregator(store.settings, store)
    rebuilt.withdraw([make_deletion(first[0])])
    for now in (NOON, closes):
        aggregate_posts(rebuilt, first[:5], now)
        assert read_counts(store) == [(8, None)]


@pytest.mark.parametrize("keeps_counts", [False, True])  # another cluster node may hold them
def test_writes_that_redis_lost_are_counted_when_they_come_again(aggregator, store, keeps_counts):
    early, lost, new = make_posts(6), make_posts(6), make_posts(6)  # so lengths end up as they were
    aggregate_posts(aggregator, early)
    keys = [store.format_key("areas", key) for key in store.scan_key_suffixes("areas")]
    saved = {key: store.client.dump(key) for key in keys}
    aggregate_posts(aggregator, lost)
    for key, value in saved.items():
        if key.endswith("rows") or not keeps_counts:
            store.client.restore(key, 60_000, value, replace=True)
    aggregate_posts(aggregator, new + lost)
    assert read_counts(store) == [(18, None)]


def test_history_is_bounded_and_every_key_expires(store):
    settings = store.settings.replace(history_days=20)
    aggregator = DirectAggregator(settings, store)
    aggregator.withdraw([Notice("delete", "ana", "1")])
    for day in range(40):
        aggregate_posts(aggregator, make_posts(6, time=NOON + day * DAY_S))
    history = AreaHistory(settings, store)
    assert (len(history.read_days()), len(history.read_days("hourly"))) == (21, 7)
    assert history.read_hours(history.read_days()[-8]) == []
    keys = set(store.scan_key_suffixes("areas"))
    assert sum(key.endswith("counts") for key in keys) == 21
    assert sum(key.endswith("}:open") for key in keys) == 2
    assert len({key.partition(":")[0] for key in keys if key.endswith("rows")}) == 2
    assert all(store.client.ttl(store.format_key("areas", key)) > 0 for key in keys)


def test_nothing_stored_names_or_follows_a_person(aggregator, store):
    posts = [
        post | {"id": f"post-{post['id']}"}
        for at, time in [(MIDTOWN, NOON), (HARLEM, NOON), (MIDTOWN, NOON + DAY_S)]
        for post in make_posts(6, at=at, time=time, name="someone")
    ]
    aggregate_posts(aggregator, posts)
    aggregator.withdraw([make_deletion(posts[0])])
    store.client.config_set("rdbcompression", "no")
    stored = b"".join(store.client.dump(store.format_key(key)) for key in store.scan_key_suffixes())
    assert not any(text in stored for text in (b"someone", b"post-", np.float64(40.758).tobytes()))
    marks = (build_rows(aggregator, posts)["fact"] >> 1) & 0xFFFF
    assert len(set(marks[::6])) == 3


def test_a_worker_with_an_expired_lease_writes_nothing(aggregator, store):
    aggregator.add(build_rows(aggregator, make_posts(6)))
    store.get_deadline_ms = lambda: 1
    with pytest.raises(FencedError):
        aggregator.roll_up(NOON, None)
    assert read_totals(store) == []


def test_counts_made_with_other_areas_are_not_misread(aggregator, store):
    aggregate_posts(aggregator, make_posts(6))
    with pytest.raises(UserError, match=r"for squares of 1000 m.*not squares of 500 m"):
        list(AreaHistory(store.settings.replace(area_m=500), store).read_counts())


def test_an_outbreak_is_published_once_on_its_day(aggregator, store):
    quiet = make_baseline_posts(10) + make_baseline_posts(10, HARLEM) + make_posts(100, 6, HARLEM)
    assert aggregate_posts(aggregator, quiet) == []
    ((key, value),) = aggregate_posts(aggregator, make_posts(100, 25))
    event = json.loads(value)
    assert key.decode() == event["area"] == "40.761N 73.987W"
    assert (event["day"], event["methods"]) == ("2010-05-18", ["C1", "C2"])
    assert (event["posts"], event["sick"], event["expected"]) == (100, 25, 6)
    assert (
        aggregate_posts(
            DirectAggregator(store.settings, store), make_posts(5, 5), now=NOON + 5 * DAY_S
        )
        == []
    )
    assert AreaHistory(store.settings, store).read_alarms() == [
        event | {"posts": 105, "sick": 30, "expected": 7}
    ]


def test_an_alarm_that_may_not_have_been_sent_is_sent_again(aggregator):
    attempts = []

    def fail_to_publish(records):
        attempts.extend(records)
        raise ConnectionError

    aggregator.add(build_rows(aggregator, make_baseline_posts(10) + make_posts(100, 25)))
    with pytest.raises(ConnectionError):
        aggregator.roll_up(NOON + 5 * DAY_S, fail_to_publish)
    assert len(attempts) == 1
    assert aggregate_posts(aggregator, [], now=NOON + 5 * DAY_S) == attempts


def test_no_alarm_for_a_busy_day_a_gap_a_sick_morning_or_a_few_people(aggregator):
    assert aggregate_posts(aggregator, make_baseline_posts(10) + make_posts(500, 30)) == []
    assert aggregate_posts(aggregator, make_posts(100, 6, time=NOON + 3 * DAY_S)) == []
    assert aggregate_posts(aggregator, make_posts(8, 7, time=NOON + 4 * DAY_S)) == []
    assert aggregate_posts(aggregator, make_posts(92, time=NOON + 4 * DAY_S)) == []
    repeated = [post for _ in range(25) for post in make_posts(4, 4, time=NOON + 5 * DAY_S)]
    assert (
        aggregate_posts(aggregator, repeated + make_posts(20, time=NOON + 5 * DAY_S, name="v"))
        == []
    )


def test_one_person_with_repeated_sick_posts_raises_no_alarm(aggregator):
    repeated = [post for _ in range(20) for post in make_posts(1, 1)]
    assert aggregate_posts(aggregator, make_baseline_posts(10) + make_posts(80, 6) + repeated) == []


def test_days_rolled_up_together_equal_those_rolled_up_singly(any_store, monkeypatch):
    posts = [*make_baseline_posts(20), *make_posts(100, 30), *make_posts(100, 6, time=NOON + DAY_S)]
    results = []
    for chunk_count in (1, 7, 256):
        monkeypatch.setattr(rollup, "_CHUNKS_PER_BATCH", chunk_count)
        settings = any_store.settings.replace(prefix=f"{any_store.settings.prefix}-{chunk_count}")
        with closing(Store(settings)) as store:
            results.append(
                (
                    aggregate_posts(DirectAggregator(settings, store), posts),
                    read_counts(store),
                    read_totals(store),
                )
            )
    assert results[0] == results[1] == results[2]
    assert [len(part) for part in results[0]] == [1, 22, 22]


def test_a_day_is_spread_over_keys_and_read_in_pages(any_store, monkeypatch):
    monkeypatch.setattr(area_counts, "CHUNKS_PER_READ", 2)
    aggregator = DirectAggregator(any_store.settings, any_store)
    for post in make_posts(200, 30):
        aggregator.add(build_rows(aggregator, [post]))
    aggregator.roll_up(NOON, None)
    assert read_counts(any_store) == read_totals(any_store) == [(200, 30)]
    assert len({key for key in any_store.scan_key_suffixes("areas") if key.endswith("rows")}) > 8


@pytest.mark.parametrize("seed", range(3))
def test_a_day_counted_in_parts_equals_the_day_counted_whole(store, monkeypatch, seed):
    rng, aggregator = random.Random(seed), DirectAggregator(store.settings, store)
    points = [NO_POINT, *((40 + index / 20, -74) for index in range(12))]
    posts = [
        post | {"user": f"u{rng.randrange(150)}", "sick": rng.random() < 0.3}
        for index, at in enumerate(points)
        for hour in range(3)
        for post in make_posts(1 + index**2 // 2, at=at, time=NOON + hour * HOUR_S)
    ]
    for _ in range(3):
        aggregator.add(build_rows(aggregator, rng.sample(posts, len(posts) * 2 // 3)))
    key, results = store.format_key("areas", f"{{{NOON // DAY_S}}}", "counts"), []
    for chunk_count in (1, 10, 1000):
        monkeypatch.setattr(rows, "CHUNKS_PER_READ", chunk_count)
        store.client.delete(key)
        aggregator.roll_up(NOON + 3 * HOUR_S, None)
        results.append(store.client.hgetall(key))
    assert results[0] == results[1] == results[2]
    assert all(results[0][field] for field in (b"areas", b"hours", b"groups", b"syndrome_areas"))


def test_format_1_keeps_its_open_day_and_has_its_totals_suppressed(aggregator, store):
    day, posts = NOON // DAY_S, make_posts(12, 6)
    stored = build_rows(aggregator, posts[:9])
    stored["fact"] &= (1 << BUCKET_SHIFT) - 1
    store.client.set(
        store.format_key("areas", f"{{{day}}}", "rows"),
        stored[["post", "fact"]].astype(STORED_ROW).tobytes(),
    )
    store.client.zadd(store.format_key("areas", "open"), {day: day})
    for old_day, old_totals in {day - 9: "[1,1]", day - 8: "[40,2]", day: "[9,6]"}.items():
        fields = {"layout": compute_fingerprint(store.settings), "totals": old_totals}
        store.client.hset(store.format_key("areas", f"{{{old_day}}}", "counts"), mapping=fields)
        store.client.zadd(store.format_key("areas", "days"), {old_day: old_day})
    aggregate_posts(aggregator, posts[3:] + make_posts(6, time=NOON - 8 * DAY_S))
    assert read_totals(store)[:2] == [(None, None), (40, None)]
    assert read_counts(store) == read_totals(store)[-1:] == [(12, 6)]
