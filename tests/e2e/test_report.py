"""The report on a simulated city that has been through real servers."""

import json

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from broadstreet.store.census import read_census
from broadstreet_models.city import DEMO, City
from tests.support.post_generators import make_post


def sum_by_day(census):
    """Return, for each day, the users, the cases and the total of each count."""
    fields = ["encounters", "sick_friends", "sick_friends_unmet", "friends", "post_count"]
    means = structured_to_unstructured(census[fields], float)
    columns = np.column_stack(
        [
            means * census["people"][:, None],
            census["people"],
            census["fell_sick"],
            census["posts_at_risk"],
        ]
    )
    return np.array([columns[census["day"] == day].sum(axis=0) for day in np.unique(census["day"])])


def test_the_pipelines_census_is_the_citys_truth(deployment):
    city = City(DEMO.scaled(0.2)._replace(days=5, tagging_share=0.1))
    deployment.produce(city.follow_records(), "follows")
    posts = [record for hour in city.hours() for record in hour.records(verdicts=True)]
    for part in (posts[:9001], posts[9001:]):
        deployment.produce(part)
        deployment.drain()

    truth = city.census()
    truth = truth[truth["day"] < truth["day"].max()]  # the clock stops short of the last midnight
    with deployment.open_store() as store:
        census = read_census(store)
        buffered = [
            store.client.hkeys(store.format_key("snapshots", tag))
            for tag in store.scan_key_suffixes("snapshots")
        ]
    np.testing.assert_allclose(sum_by_day(census), sum_by_day(truth), rtol=1e-5)
    assert census["people"].min() >= 5
    assert {field for fields in buffered for field in fields} == {b"through"}
    report = json.loads(deployment.run("report", "--json").stdout)
    assert report["person_days"] == truth["people"].sum()
    assert report["fell_sick"] == truth["fell_sick"].sum()
    assert sum(day["posts"] for day in report["tables"]["prevalence"]) == len(posts)
    assert report["tables"]["cores"][0]["people_in_core"] == len(set(city.friendships.flat))


def test_other_slacks_than_the_workers_are_refused(deploy):
    counted = deploy(slack_hours=(0.5, 2, 6), elevated=0.05)
    counted.produce([make_post(1, "ana")])
    counted.drain()
    done = deploy().run("report", "--json", check=False)
    assert done.returncode == 1
    assert "BROADSTREET_SLACK_HOURS is 1,4,12 here but 0.5,2,6" in done.stderr


def test_the_report_states_the_workers_settings_and_time_zone(deploy):
    workers = deploy(timezone="America/New_York", cell_m=250, encounter_rate=0.03)
    workers.produce([make_post(1, "ana")])
    workers.drain()
    ran_with = json.loads(deploy().run("report", "--json").stdout)["ran_with"]
    expected = {"timezone": "America/New_York", "cell_m": 250, "encounter_rate": 0.03}
    assert ran_with.items() >= expected.items()
