"""`revision`, `onset` and `recovered`, on the topic and in files."""

import pytest

from broadstreet.files.posts import read_posts
from broadstreet.files.read_context import ReadContext
from broadstreet.schema.records import Posts
from broadstreet.settings import Settings
from broadstreet_models.rules import DAY_S, HOUR_S
from tests.support.inputs import build_gnip, build_plain, build_v1, build_v2, decode_records

TIME = "2021-06-02T08:00:00Z"


def list_case_fields(posts):
    return list(
        zip(posts.revision.tolist(), posts.onset_s.tolist(), posts.recovered.tolist(), strict=True)
    )


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"revision": 0, "onset": None, "recovered": False}, (0, 0, False)),
        ({"revision": "3"}, (3, 0, False)),
        ({"sick": True, "onset": "2021-06-02T09:00:00+02:00"}, (0, HOUR_S, False)),
        ({"sick": True, "onset": 1622620800 - 60}, (0, 60, False)),
        ({"sick": True, "onset": "2021-06-01"}, (0, 32 * HOUR_S, False)),
        ({"sick": True, "onset": "2021-05-19"}, (0, 14 * DAY_S, False)),
        ({"recovered": True}, (0, 0, True)),
    ],
)
def test_valid_fields_are_decoded(fields, expected):
    decoded = decode_records(build_plain(time=TIME, **fields))
    assert (list_case_fields(decoded.posts), decoded.rejects) == ([expected], [])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"revision": -1}, "`revision` must be a whole number"),
        ({"revision": 10**30}, "revision"),
        ({"revision": "second"}, "revision"),
        ({"revision": 1, "id": None}, "requires the `id`"),
        ({"onset": TIME}, "requires `sick`"),
        ({"sick": True, "onset": "last Monday"}, "`onset` is not like"),
        ({"sick": True, "onset": "2021-06-02T08:00:01Z"}, "0 to 14 days before"),
        ({"sick": True, "onset": "2021-05-19T07:59:59Z"}, "0 to 14 days before"),
        ({"sick": True, "recovered": True}, "both true"),
        ({"recovered": "soon"}, "recovered"),
    ],
)
def test_an_invalid_field_rejects_only_its_record(fields, cause):
    decoded = decode_records(build_plain(), build_plain(time=TIME, **fields), build_plain())
    [reject] = decoded.rejects
    assert (reject.record, len(decoded.posts)) == (1, 2)
    assert cause in reject.detail


def test_the_revision_of_an_edited_tweet_is_its_index_in_the_history():
    history = {"initial_tweet_id": "1", "edit_tweet_ids": ["1", "5", "9"]}
    posts = decode_records(
        build_v2(id="1", edit_history_tweet_ids=["1", "5", "9"]),
        build_v2(id="5", edit_history_tweet_ids=["1", "5", "9"]),
        build_v1(id_str="9", edit_history=history),
        build_gnip(id="tag:search.twitter.com,2005:5", edit_history=history),
        build_gnip(id="tag:search.twitter.com,2005:5", edit_history={"initial_tweet_id": "1"}),
    ).posts
    assert (posts.id, posts.revision.tolist()) == (["1"] * 5, [0, 1, 2, 1, 1])


def test_a_table_gives_the_same_fields(tmp_path):
    rows = ["1,,,,,", "2,2.0,TRUE,6/1/2021,,", "3,NA,,NA,yes,", "9,,,,,\"['4', '9']\"", "5,1.5,,,,"]
    header = "user,time,id,revision,sick,Onset Date,recovered,edit_history_tweet_ids"
    (path := tmp_path / "cases.csv").write_text(
        "\n".join([header, *(f"ann,{TIME},{row}" for row in rows)])
    )
    context = ReadContext(day_first=False)
    posts = Posts.concatenate([batch.posts for batch in read_posts(path, context, Settings())])
    expected = [(0, 0, False), (2, 32 * HOUR_S, False), (0, 0, True), (1, 0, False)]
    assert (list_case_fields(posts), context.rejected) == (expected, {"bad_field": 1})
