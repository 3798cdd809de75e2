import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from broadstreet.store.connection import Store
from broadstreet.store.home_areas import HomeAreaStore
from broadstreet_models.digests import compute_digests
from broadstreet_models.friends import home_areas
from tests.support.friends_store import LONDON, NEW_YORK, store_visits


def measure_distance_km(store, user, point):
    homes = HomeAreaStore(store).read()
    [home] = home_areas.convert_to_cartesian(
        *home_areas.compute_centers(homes[homes["user"] == compute_digests([user])])
    )
    return np.linalg.norm(home - home_areas.convert_to_cartesian(*point))


def test_a_home_is_coarse_ignores_a_trip_and_follows_a_move(any_store):
    for day in range(5):
        store_visits(any_store, day, {"ana": NEW_YORK})
    for day in range(5, 8):
        for _ in range(3):  # as after a crash
            store_visits(any_store, day, {"ana": LONDON})
    assert 1 < measure_distance_km(any_store, "ana", NEW_YORK) < 15
    for day in range(8, 11):
        store_visits(any_store, day, {"ana": LONDON})
    assert measure_distance_km(any_store, "ana", LONDON) < 15


def test_days_added_together_or_one_by_one_give_the_same_homes(store):
    rng = np.random.default_rng(0)
    days, users = rng.integers(20, size=1500), rng.integers(40, size=1500)
    lat, lon = rng.choice([40.6, 40.8, 41.0, 51.5, 52], 1500), np.zeros(1500)
    daily_store = HomeAreaStore(Store(store.settings.replace(prefix=store.format_key() + "-apart")))
    for day in range(20):
        daily_store.add_visits(*(column[days == day] for column in (days, users, lat, lon)))
    for rows in days < 8, days >= 5:
        HomeAreaStore(store).add_visits(*(column[rows] for column in (days, users, lat, lon)))
    assert HomeAreaStore(store).read().tolist() == daily_store.read().tolist()


def test_concurrent_workers_lose_no_home(any_store):
    def add_visits(worker):
        for day in range(5):
            store_visits(any_store, day, {f"{worker}-{day}-{n}": LONDON for n in range(100)})

    with ThreadPoolExecutor() as threads:
        list(threads.map(add_visits, range(4)))
    assert len(HomeAreaStore(any_store).read()) == 2000


def test_erasure_removes_one_home_and_finally_every_key(any_store):
    store_visits(any_store, 1, {"ana": LONDON, "ben": NEW_YORK})
    HomeAreaStore(any_store).erase_digests(compute_digests(["ana"]))
    assert HomeAreaStore(any_store).read()["user"].tolist() == compute_digests(["ben"]).tolist()
    HomeAreaStore(any_store).erase_digests(compute_digests(["ben"]))
    assert list(any_store.scan_key_suffixes()) == []


def test_a_home_expires_while_others_in_its_bucket_are_refreshed(redis_settings):
    store = Store(redis_settings.replace(home_days=1 / 86_400))
    regulars = {f"regular{n}": LONDON for n in range(100)}
    store_visits(store, 0, {"once": LONDON, **regulars})
    day, until = 0, time.monotonic() + 1.1
    while time.monotonic() < until:
        store_visits(store, day := day + 1, regulars)
        time.sleep(0.05)
    homes = HomeAreaStore(store).read()
    assert homes["user"].tolist() == sorted(compute_digests(list(regulars)))
    assert homes["region_lead"].min() > 1
    assert all(
        0 < store.client.pttl(store.format_key(key)) <= 1000 for key in store.scan_key_suffixes()
    )


def test_a_home_takes_under_40_bytes(store):
    store_visits(store, 1, {f"user{n}": LONDON for n in range(20_000)})
    assert (
        sum(store.client.memory_usage(store.format_key(key)) for key in store.scan_key_suffixes())
        < 40 * 20_000
    )
