import json
import random
from datetime import date

import numpy as np
import pytest
from typer.testing import CliRunner

from broadstreet.areas import AreaHistory, read_daily_totals
from broadstreet.areas.author_erasure import build_author_erasure_calls
from broadstreet.areas.cluster_detector import ClusterDetector
from broadstreet.cli.clusters import commands
from broadstreet.privacy.post_digests import PostDigester
from broadstreet.schema.records import Notice
from broadstreet.store.area_counts import SICK_AUTHOR_PARTITION, STORED_ROW
from broadstreet.store.clusters import ClusterStore
from broadstreet_models.areas.row_encoding import GROUP_BITS
from broadstreet_models.rules import DAY_S
from tests.support.areas import NOON, DirectAggregator, aggregate_posts, make_feature, save_polygons
from tests.support.clusters import POINTS, WILLIAMSBURG, make_background, make_group
from tests.support.servers import build_environment
from tests.support.web import fetch_path, run_server


def detect(store, posts, settings=None, now=None):
    """Count and scan `posts` as a new worker would. Return the published and new events."""
    settings, due, new = settings or store.settings, [], []
    aggregator = DirectAggregator(settings, store)
    now = now or max(post["time"] for post in posts)
    aggregate_posts(aggregator, posts, now)
    detector = ClusterDetector(settings, store, aggregator.layout)
    assert detector.scan_days(
        now, lambda *lists: (due.extend(lists[0]), new.extend(lists[1])), True
    )
    return due, new


def read_clusters(store):
    return AreaHistory(store.settings, store).read_clusters()


def make_outbreak(days, sick=15, **fields):
    return [post for day in days for post in make_group(sick, sick, day, **fields)]


def test_an_outbreak_is_one_named_cluster_with_an_event_a_day(any_store):
    posts = make_background(range(17)) + make_outbreak([14, 15, 16])
    due, new = detect(any_store, posts)
    listed = read_clusters(any_store)
    assert [event["day"] for event in listed] == ["2010-06-01", "2010-06-02", "2010-06-03"]
    assert {(e["cluster_id"], e["name"], e["start_day"], e["syndrome"]) for e in listed} == {
        ("2010-06-01.1", "Williamsburg", "2010-06-01", "any")
    }
    assert 45 <= listed[-1]["observed"] < 55
    assert listed[-1]["expected"] < 10
    assert (due, new) == (listed[:2], listed[:1])  # the last day has not ended
    due, new = detect(any_store, [], now=NOON + 17 * DAY_S)
    assert (due, new) == (listed[2:], [])


def test_arrival_order_and_restarts_change_no_cluster(store):
    posts = make_background(range(16)) + make_outbreak([14, 15])
    detect(store, posts)
    expected = read_clusters(store)
    store.client.delete(*store.client.keys(store.format_key("*")))
    rng = random.Random(1)
    for day in range(16):
        day_posts = [post for post in posts if post["time"] == NOON + day * DAY_S]
        rng.shuffle(day_posts)
        detect(store, day_posts[:400])
        detect(store, day_posts[200:])
    assert read_clusters(store) == expected != []


@pytest.mark.parametrize("aggregate_only", [False, True])
def test_four_people_who_complain_everywhere_every_day_are_no_cluster(store, aggregate_only):
    repeated = [
        post | {"user": f"repeater{index % 4}"}
        for day in range(12, 17)
        for point in (WILLIAMSBURG, POINTS[25], POINTS[23])
        for index, post in enumerate(make_group(12, 12, day, point))
    ]
    settings = store.settings.replace(aggregate_only=aggregate_only)
    assert detect(store, make_background(range(17)) + repeated, settings) == ([], [])


def test_an_aggregate_only_cluster_counts_people_who_are_sick_for_days_once(store):
    outbreak = [
        post | {"user": f"patient{index}"}
        for day in (14, 15, 16)
        for index, post in enumerate(make_outbreak([day], 20))
    ]
    detect(
        store, make_background(range(17)) + outbreak, store.settings.replace(aggregate_only=True)
    )
    events = read_clusters(store)
    assert {event["name"] for event in events} == {"Williamsburg"}
    assert all(12 <= event["observed"] <= 32 for event in events)


def dump_area_state(store):
    """Return each area key's value. Rows lose their post digests, and facts are left out."""
    client, state = store.client, {}
    for suffix in set(store.scan_key_suffixes("areas")):
        key = store.format_key("areas", suffix)
        if suffix.endswith(f":{SICK_AUTHOR_PARTITION}}}:rows"):
            state[suffix] = np.frombuffer(b"".join(client.lrange(key, 0, -1)), STORED_ROW)[
                "fact"
            ].tolist()
        elif client.type(key) == b"hash":
            state[suffix] = client.hgetall(key)
            if client.exists(key.removesuffix("counts") + "open"):
                for field in (b"basis", b"groups", b"revision"):  # checksums of the day's facts
                    del state[suffix][field]
        elif not suffix.endswith(":rows"):
            state[suffix] = client.dump(key)
    return state


@pytest.mark.parametrize("aggregate_only", [False, True])
def test_only_aggregate_only_state_is_equal_for_other_people_of_a_group(store, aggregate_only):
    settings, users = (
        store.settings.replace(aggregate_only=aggregate_only),
        list(map(str, range(999))),
    )
    groups = PostDigester(settings).digest_authors(users) >> np.uint64(64 - GROUP_BITS)
    states = []
    for index in np.flatnonzero(groups == groups[0])[:2]:
        detect(store, [make_group(1, 1, day, user=users[index])[0] for day in range(12)], settings)
        states.append(dump_area_state(store))
        store.client.delete(*store.client.keys(store.format_key("*")))
    assert (states[0] == states[1]) == aggregate_only
    assert any("sick-authors" in key for key in states[0]) != aggregate_only


def test_forgetting_replaces_an_authors_hash_and_changes_no_case(any_store):
    store, aggregator = any_store, DirectAggregator(any_store.settings, any_store)
    posts = [post for day in range(4) for post in make_group(1, 1, day, user="ana")]
    aggregate_posts(aggregator, posts + make_group(6, 2, 3))
    cluster_store, days = ClusterStore(store), range(NOON // DAY_S, NOON // DAY_S + 4)
    (old_hash,) = cluster_store.read_sick_authors(days)[0]
    aggregator.withdraw([Notice("forget", "ana")])
    for later_posts in ([], make_group(3, 1, 3)):
        (new_hash,), *later_days = cluster_store.read_sick_authors(days)
        assert all(new_hash in hashes and old_hash not in hashes for hashes in later_days)
        aggregate_posts(aggregator, later_posts, NOON + 3 * DAY_S)
    assert build_author_erasure_calls(store, ["ana"]) == []
    assert [day["cases"].sum() for day in cluster_store.read_cases(days)] == [1, 0, 0, 3]


def test_a_crowd_with_the_usual_rate_is_no_cluster(store):
    assert detect(store, make_background(range(15)) + make_group(1500, 45, 14)) == ([], [])


def test_two_outbreaks_after_a_gap_are_disjoint_clusters(store):
    posts = make_background([*range(10), 20]) + make_outbreak([20], 25)
    _, new = detect(store, posts + make_outbreak([20], 18, at=POINTS[0]))
    assert [event["cluster_id"] for event in new] == ["2010-06-07.1", "2010-06-07.2"]
    assert set(new[0]["areas"]).isdisjoint(new[1]["areas"])


def test_a_list_of_cases_is_scanned_over_polygons(store, tmp_path):
    features = [
        make_feature(lon - 0.012, lat - 0.009, lon + 0.012, lat + 0.009, name=f"ward {index}")
        for index, (lat, lon) in enumerate(POINTS)
    ]
    settings = store.settings.replace(areas=save_polygons(tmp_path, *features))
    cases = [post for post in make_background(range(15), user_count=30) if post["sick"]]
    _, (event,) = detect(store, cases + make_outbreak([14], 25), settings)
    assert (event["name"], event["areas"]) == ("Williamsburg", ["ward 24"])


def test_a_cluster_that_deletions_or_volume_refute_is_no_longer_listed(store):
    _, (event,) = detect(store, make_background(range(15)) + make_outbreak([14]))
    assert read_clusters(store) == [event]
    assert detect(store, make_group(900, 0, 14)) == ([], [])
    assert read_clusters(store) == []


def test_a_syndrome_has_its_own_cluster_and_rounded_counts(store):
    posts = [post | {"text": "bad cough"} for post in make_background(range(15))]
    posts += make_outbreak([14], 17, text="vomiting all night") + make_group(3, 3, 14, text="")
    _, (event,) = detect(store, posts)
    assert (event["syndrome"], event["observed"]) == ("gastrointestinal", 17)
    history, day = AreaHistory(store.settings, store), date(2010, 6, 1)
    for syndrome, expected in {"gastrointestinal": 15, "unspecified": None}.items():
        assert {row.sick for row in history.read_counts(day, day, syndrome)} == {None, expected}
        assert read_daily_totals(store, syndrome)[-1].sick == expected


@pytest.mark.parametrize("seed", range(3))
def test_no_subtraction_from_a_cluster_reveals_a_small_group(store, seed):
    rng = random.Random(seed)
    posts = make_background(range(20), seed) + [
        post
        for day in range(14, 20)
        for point in (WILLIAMSBURG, POINTS[23], POINTS[25], POINTS[17])
        for post in make_outbreak([day], rng.choice([1, 3, 4, 9, 14]), at=point)
    ]
    detect(store, posts)
    history, remainders = AreaHistory(store.settings, store), []
    for event in read_clusters(store):
        days = date.fromisoformat(event["start_day"]), date.fromisoformat(event["day"])
        shown = sum(
            row.sick or 0
            for row in history.read_counts(*days)
            if history.layout.get_name(row.area) in event["areas"]
        )
        remainders.append(event["observed"] - shown)
    assert len(remainders) >= 3
    assert not any(0 < abs(a - b) < 5 for a in remainders for b in [0, *remainders])


@pytest.mark.parametrize("author_key", ["sick-authors", "sketches"])
def test_small_counts_and_author_hashes_expire_with_the_window(store, author_key):
    settings = store.settings.replace(aggregate_only=author_key == "sketches")
    detect(store, [post for day in range(70) for post in make_group(3, 1, day)], settings)
    keys = set(store.scan_key_suffixes("areas"))
    assert sum(key.endswith("}:cases") for key in keys) == 57
    assert sum(key.endswith(f"}}:{author_key}") for key in keys) == 8
    assert all(store.client.ttl(store.format_key("areas", key)) > 0 for key in keys)


def test_a_polled_cluster_changes_by_five_cases_or_more(store):
    detect(store, make_background(range(15)) + make_outbreak([14], 25))
    observed, remainders = [], set()
    with run_server(store.settings) as url:
        for _ in range(12):
            (cluster,), areas = (
                json.loads(fetch_path(url, f"/api/{name}").body) for name in ("clusters", "areas")
            )
            observed.append(cluster["observed"])
            remainders.add(cluster["observed"] - sum(area["sick"] or 0 for area in areas))
            detect(store, make_outbreak([14], 1))
    assert observed[-1] > observed[0]
    assert not any(0 < abs(a - b) < 5 for a in observed for b in observed)
    assert not any(0 < abs(count) < 5 for count in remainders)


def test_the_command_and_the_api_list_clusters_with_series_and_places(store):
    detect(store, make_background(range(16)) + make_outbreak([14, 15], 17))
    events, environment = read_clusters(store), build_environment(store.settings)
    output = CliRunner().invoke(commands, ["--json", "--from", "2010-06-02"], env=environment)
    assert json.loads(output.stdout) == events[-1]
    assert CliRunner().invoke(commands, [], env=environment).stdout.count("Williamsburg") == 1
    with run_server(store.settings) as url:

        def get_json(path):
            return json.loads(fetch_path(url, f"/api/{path}".replace(" ", "+")).body)

        assert get_json("clusters") == events[::-1]
        assert get_json("clusters?syndrome=respiratory") == []
        series = get_json(f"series?cluster={events[0]['cluster_id']}")
        assert (len(series), series[-1]["day"]) == (28, "2010-06-02")
        assert series[-1]["observed"] in (15, 20)
        assert series[-1]["expected"] < 5
        assert series[0] == {"day": "2010-05-06", "observed": None, "expected": None}
        area = max(get_json("areas"), key=lambda area: area["sick"] or 0)
        assert {area["name"], *(alarm["name"] for alarm in get_json("alarms"))} == {"Williamsburg"}
        *_, quiet, _, last = get_json(f"series?area={area['area']}")
        assert (quiet["observed"], last["observed"]) == (None, area["sick"])
        assert last["expected"] < 5
        places = get_json("places?west=-74.02&south=40.68&east=-73.9&north=40.76")
        assert places[0]["name"] == "New York City"
        for path in ("series?cluster=x", "series?area=99.999N+1.000E", "series?area=x"):
            assert fetch_path(url, f"/api/{path}").status == 404
        for path in ("series", "places?west=nan&south=1&east=2&north=3", "days?syndrome=flu"):
            assert "as in ?" in get_json(path)["error"]
