"""`scrub_geo` where the order of post ids is unknown, on real Kafka and real Redis."""

import pytest

from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.store.windows import WindowStore
from broadstreet_models.exposure.facts import join_facts
from tests.reference import format_time
from tests.support.feeding import build_scrub, write_lines
from tests.support.post_generators import START, make_post

SECRET_KEY = "a key of at least sixteen characters"
ID_FORMATS = {
    "text": lambda number: f"post-{number}",
    "large": lambda number: str(10**30 + number),
    "absent": lambda _: None,
    "mixed": lambda number: f"post-{number}" if number % 3 else str(number),
}
with_and_without_key = pytest.mark.parametrize("key", [None, SECRET_KEY], ids=["plain", "keyed"])


def make_posts(numbers, users=ID_FORMATS):
    """Return a post a minute for each user, whose name is the format of their ids."""
    return [
        make_post(0, user, 60 * number) | {"id": ID_FORMATS[user](number)}
        for number in numbers
        for user in users
    ]


def make_scrubs(number, users=ID_FORMATS):
    return [build_scrub(user, ID_FORMATS[user](number) or number) for user in users]


def read_visit_numbers(deployment):
    """Return, for each user, the numbers of the posts whose visits Redis holds."""
    with deployment.open_store() as store:
        facts = join_facts([*WindowStore(store).scan_cell_visits()])
    visits = sorted(zip(facts.user, ((facts.time - START) // 60).tolist(), strict=True))
    pseudonymize = Pseudonymizer(deployment.settings).get_stored_id
    return {user: [n for each, n in visits if each == pseudonymize(user)] for user in ID_FORMATS}


@with_and_without_key
def test_a_notice_erases_every_earlier_visit_and_no_later_one(deploy, key):
    deployment = deploy(secret_key=key)
    deployment.produce(make_posts(range(1, 41)))
    deployment.drain()
    deployment.produce(make_scrubs(20))
    deployment.drain()
    deployment.produce(make_posts([*range(1, 21), *range(41, 61)]))
    deployment.drain()
    assert read_visit_numbers(deployment) == {user: list(range(41, 61)) for user in ID_FORMATS}


@with_and_without_key
def test_a_notice_that_arrives_first_covers_up_to_its_timestamp_or_its_post(deploy, key):
    deployment = deploy(secret_key=key)
    [dated_notice] = make_scrubs(20, ["absent"])
    dated_notice["scrub_geo"]["event_at"] = format_time(START + 20 * 60)
    deployment.produce([make_post(1, "other"), dated_notice, *make_scrubs(20, ["text", "large"])])
    deployment.produce(make_scrubs(20, ["mixed"]))
    deployment.drain()
    # The post that the notices name comes second, and the last worker knows it only from Redis.
    for numbers in range(1, 10), range(20, 41), range(10, 20):
        deployment.produce(make_posts(numbers))
        deployment.drain()
    assert read_visit_numbers(deployment) == {user: list(range(21, 41)) for user in ID_FORMATS}


def test_feed_dates_a_notice_by_its_position_in_the_file(deployment, tmp_path):
    users = ["text", "absent"]
    records = [*make_posts(range(1, 11), users), *make_scrubs(5, users)]
    posts = write_lines(tmp_path / "posts.jsonl", records + make_posts(range(11, 21)))
    notices = write_lines(tmp_path / "notices.jsonl", [build_scrub("large", "unknown")])
    deployment.run("feed", notices, posts)
    deployment.drain()
    expected = {user: list(range(11, 21)) for user in ID_FORMATS} | {"large": []}
    assert read_visit_numbers(deployment) == expected
