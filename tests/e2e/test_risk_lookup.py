"""`risk USER` distinguishes a well user from an id for which nothing is stored."""

import json

from broadstreet.queries import risk_queries
from tests.reference import HOUR
from tests.support.post_generators import PARK, make_post


def test_only_stored_ids_have_a_probability(deploy):
    deployment = deploy(trace_days=0)
    deployment.produce([{"follower": "follower", "followee": "followee"}], "follows")
    deployment.produce(
        [make_post(1, "home only", at=PARK), make_post(2, "recovered", 50 * HOUR, sick=True, at={})]
    )
    deployment.produce(
        [
            make_post(3, "[visitor] 1*", 100 * HOUR),
            make_post(4, "sick", 100 * HOUR, sick=True, at={}),
        ]
    )
    deployment.drain()
    well = ["follower", "followee", "home only", "recovered", "[visitor] 1*"]
    unknown = ["nobody", "[visitor]", "*", "v", "[visitor] 1* 3", "\\"]
    with deployment.open_store() as store:
        events = {
            user: risk_queries.read_user_risk(store, user) for user in [*well, *unknown, "sick"]
        }
    assert {user: (event["known"], event["probability"]) for user, event in events.items()} == {
        **dict.fromkeys(well, (True, 0.011)),
        **dict.fromkeys(unknown, (False, None)),
        "sick": (True, None),
    }
    assert json.loads(deployment.run("risk", "nobody", "--json").stdout) == events["nobody"]
    assert deployment.run("risk", "nobody").stdout == "Nothing is stored for the id 'nobody'.\n"
