"""What a record on a topic becomes."""

import math

import pytest

from broadstreet.files.decoder_factory import create_decoder
from broadstreet.schema import limits
from broadstreet.schema.records import Follow, Label, Notice
from broadstreet.settings import Settings
from tests.support.inputs import (
    LAT,
    LON,
    PLACE,
    build_gnip,
    build_plain,
    build_snscrape,
    build_v1,
    build_v2,
    decode_records,
    encode_records,
    list_posts,
    list_reject_reasons,
    write_file,
)


def build_entities(url):
    return {"urls": [{"expanded_url": url}]}


@pytest.mark.parametrize(
    "record",
    [
        build_plain(id=1, lat=str(LAT)),
        build_plain(lat=None, lon=None, latitude=LAT, lng=LON),
        build_v1(id={"$numberLong": "9"}),
        build_v1(coordinates=None, geo={"coordinates": [LAT, LON]}, place=PLACE),
        build_v1(text="h…", extended_tweet={"full_text": "hi"}, quoted_status=build_v1(text="no")),
        build_v1(user=None, from_user_id="ann", created_at="Wed, 02 Jun 2021 08:15:00 +0000"),
        build_v2(id="9", edit_history_tweet_ids=["1", "9"], text="h…", note_tweet={"text": "hi"}),
        build_v2(id="9", edit_history_post_ids=["1", "9"], text="h…", note_post={"text": "hi"}),
        build_v1(id_str="9", edit_history={"initial_tweet_id": "1", "edit_tweet_ids": ["1", "9"]}),
        build_gnip(id="tag:search.twitter.com,2005:9", edit_history={"initial_tweet_id": "1"}),
        {"data": build_v2(), "includes": {"tweets": [build_v2(id="5")]}, "errors": [{}]},
        {"data": [build_v2()], "meta": {}},
        {"statuses": [build_v1()], "search_metadata": {}},
        {"results": [build_gnip(body="h…", long_object={"body": "hi"})]},
        {"posts": [build_plain()]},
        [build_plain()],
        build_snscrape(),
    ],
)
def test_every_format_gives_the_same_post(record):
    assert list_posts(decode_records(record).posts) == [build_plain()]


@pytest.mark.parametrize(
    "record",
    [
        build_plain(text="RT @bob: ill"),
        build_v1(retweeted_status=build_v1()),
        build_v2(referenced_tweets=[{"type": "retweeted"}]),
        build_v2(referenced_posts=[{"type": "retweeted"}]),
        build_gnip(verb="share"),
        build_snscrape(retweetedTweet={}),
    ],
)
def test_retweets_are_counted_and_dropped(record):
    decoded = decode_records(record)
    assert (len(decoded.posts), decoded.counts, decoded.rejects) == (0, {"retweet": 1}, [])


def test_only_twitters_text_is_unescaped_and_only_once():
    text = "a &amp;lt; b &gt; c"
    assert decode_records(build_v1(text=text), build_plain(text=text)).posts.text == [
        "a &lt; b > c",
        text,
    ]


def test_lone_surrogate_and_nan_do_not_reject_a_post():
    posts = decode_records(build_plain(text="NaN \ud83d", lat=math.nan, lon=math.nan)).posts
    assert (posts.text, posts.visit.tolist()) == (["NaN \ufffd"], [False])


def test_verdicts_and_languages_are_kept():
    posts = decode_records(
        build_plain(sick=True, lang="en-GB"), build_v1(sick=False, lang="es"), build_v2(lang="und")
    ).posts
    assert posts.verdict.tolist() == [1, 0, -1]
    assert posts.english.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("record", "refusal"),
    [
        (build_v1(coordinates=None, place=PLACE), "place_only"),
        (build_v2(geo={"place_id": "p"}), "place_only"),
        (build_gnip(geo=None, location={"geo": PLACE["bounding_box"]}), "place_only"),
        (build_snscrape(place={}), "place_only"),
        (build_plain(lat=0, lon=0), "null_island"),
        (build_v1(coordinates={"coordinates": [0, 0]}), "null_island"),
        (build_plain(accuracy_m=101), "inaccurate"),
        (build_v1(source='<a href="http://x.example">Instagram</a>'), "cross_post"),
        (build_v2(entities=build_entities("https://www.Instagram.com/p/1")), "cross_post"),
        (build_gnip(gnip=build_entities("http://instagr.am/p/1")), "cross_post"),
        (build_snscrape(outlinks=["https://instagram.com/p/1"]), "cross_post"),
        (build_v1(source="TweetMyJOBS"), "automated"),
        (build_v1(source="FluAlert"), "automated"),
        (build_plain(source="Sandaysoft Cumulus"), "automated"),
        (build_plain(source='<a href="http://x.example">Job feed</a>'), "automated"),
        (build_plain(source="Instagram"), "cross_post"),
        (build_v2(entities=build_entities("https://app.careerarc.com/1")), "automated"),
    ],
)
def test_a_false_point_is_no_visit_but_still_a_post(record, refusal):
    decoded = decode_records(record)
    assert decoded.posts.visit.tolist() == [False]
    assert decoded.counts == {f"point:{refusal}": 1}


@pytest.mark.parametrize(
    "record",
    [
        build_plain(accuracy_m=100),
        build_plain(lat=0),
        *(build_plain(source=app) for app in ("FluAlert", "sensor", "symptom-bot", "Zapier")),
        build_v1(source="Tweetbot for iOS"),
        build_v1(source="&lt;a href=&quot;http://tapbots.com/tweetbot&quot;&gt;Tweetbot&lt;/a&gt;"),
        build_v1(source="Foursquare", entities=build_entities("https://instagram.com/p/1")),
        build_v2(entities=build_entities("https://example.com/instagram.com/jobs.html")),
    ],
)
def test_a_real_point_is_a_visit(record):
    assert decode_records(record).posts.visit.tolist() == [True]


def test_snscrape_place_has_no_position():
    posts = decode_records(build_snscrape(place={"fullName": "Manhattan, NY"})).posts
    assert math.isnan(posts.lat[0])


@pytest.mark.parametrize("verb", ["user_delete", "user_protect", "user_suspend"])
def test_gnip_user_notice_names_the_author_of_the_posts(verb):
    notice = {"verb": verb, "object": {"id": "tag:search.twitter.com,2012:user/ann"}}
    decoded = decode_records(build_gnip(), notice, notice | {"verb": verb.replace("_", "_un")})
    assert decoded.notices == [Notice("forget", decoded.posts.user[0])]
    assert (decoded.counts.total(), decoded.rejects) == (1, [])


def test_gnip_notice_with_a_posted_time_is_not_a_post():
    decoded = decode_records(
        build_gnip(), build_gnip(verb="delete", object={"id": "tag:search.twitter.com,2005:5"})
    )
    assert (len(decoded.posts), decoded.notices) == (1, [Notice("delete", "ann", "5")])


def test_place_boxes_come_from_includes():
    includes = {"places": [{"id": "p", "geo": {"bbox": [-74, 40, -73, 42]}}]}
    tweet = build_v2(geo={"place_id": "p"})
    records = ({"data": data, "includes": includes} for data in (tweet, [tweet]))
    posts = decode_records(*records).posts
    assert (posts.lat.tolist(), posts.lat_radius.tolist()) == ([41, 41], [1, 1])


def test_listed_points_are_ignored(tmp_path):
    points = write_file(tmp_path, f"# the city centre\n{LAT},{LON}\n")
    decoded = decode_records(build_v1(), build_plain(lat=LAT + 0.0001), ignore_points=str(points))
    assert decoded.posts.visit.tolist() == [False, True]
    assert decoded.counts == {"point:ignored": 1}


@pytest.mark.parametrize(
    ("record", "notice"),
    [
        (
            {"delete": {"status": {"id": 4, "id_str": "5", "user_id_str": "7"}}},
            ("delete", "7", "5"),
        ),
        ({"data": {"delete": {"tweet": {"id": "5", "author_id": "7"}}}}, ("delete", "7", "5")),
        ({"verb": "delete", "object": {"id": "t:5"}, "actor": {"id": "i:7"}}, ("delete", "7", "5")),
        ({"scrub_geo": {"user_id": 7, "up_to_status_id_str": "5"}}, ("scrub_geo", "7", "5")),
        (
            {"data": {"scrub_geo": {"user": {"id": "7"}, "up_to_tweet_id": "5"}}},
            ("scrub_geo", "7", "5"),
        ),
        ({"user_delete": {"id": 7}}, ("forget", "7")),
        ({"user_suspend": {"id_str": "7"}}, ("forget", "7")),
        ({"data": {"user_protect": {"user": {"id": "7"}}}}, ("forget", "7")),
    ],
)
def test_notices(record, notice):
    assert decode_records(record).notices == [Notice(*notice)]


def test_control_messages_are_counted_and_not_rejected():
    decoded = decode_records(
        b"\r\n", None, {"limit": {}}, {"errors": []}, {"meta": {}}, {"data": []}
    )
    assert decoded.counts == {"keep_alive": 2, "limit": 1, "errors": 1, "empty_page": 2}
    assert not decoded.rejects


@pytest.mark.parametrize(
    "time",
    [
        *(1622621700, 1622621700.9, "1622621700", 1622621700123, 1622621700 * 10**9),
        *("20210602081500", 20210602081500, 202106020815, "20210602T081500Z"),
        *("2021-06-02 08:15", "2021-06-02T10:15:00.999+02:00", " 2021-06-02t08:15:00z"),
        *("Wed Jun 02 04:15:00 -0400 2021", "Wed, 02 Jun 2021 08:15:00 GMT"),
    ],
)
def test_time_formats(time):
    for first in (time, 1622621700, "2021-06-02T08:15:00Z", "Wed Jun 02 08:15:00 +0000 2021"):
        assert (
            decode_records(build_plain(time=first), build_plain(time=time)).posts.time.tolist()
            == [1622621700] * 2
        )


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (b'{"user": "secret", ', "bad_json"),
        (b'{"user": "a", "time": 1622621700, "text": "secret \xff"}', "bad_json"),
        ({"secret": 1}, "unknown_shape"),
        (build_plain(text=["secret"]), "bad_field"),
        (build_plain(user=""), "bad_id"),
        (build_plain(user=9.06e17), "bad_id"),
        (build_plain(user="secret\n"), "bad_id"),
        (build_plain(user="é" * (limits.MAX_ID_BYTES // 2 + 1)), "bad_id"),
        (build_plain(id="x" * (limits.MAX_ID_BYTES + 1)), "bad_id"),
        ({"data": [build_v2(author_id=None)]}, "bad_id"),
        ({"delete": {"status": {"id_str": "5"}}}, "bad_id"),
        (build_plain(time="secret"), "bad_time"),
        (build_plain(time="2021-06-02"), "bad_time"),
        (build_plain(time=44349.34), "bad_time"),
        (build_plain(time="1969-12-31T00:00:00Z"), "bad_time"),
        (build_v1(created_at="Wed Jun 31 08:15:00 +0000 2021"), "bad_time"),
        (build_v1(created_at="Wed Jux 02 08:15:00 +0000 2021"), "bad_time"),
        (build_plain(time="9999-12-31T23:59:59-23:00"), "bad_time"),
        (build_plain(lat=90.1), "bad_point"),
        (build_plain(lon=None), "bad_point"),
        (build_plain(text="x" * (limits.MAX_TEXT_CHARACTERS + 1)), "too_large"),
        (lambda: build_plain(pad="x" * limits.MAX_RECORD_BYTES), "too_large"),
        (lambda: [0] * (limits.MAX_PAGE_POSTS + 1), "too_large"),
        (lambda: b'{"pad":' + b"[" * 1_000_000, "too_deep"),
    ],
)
def test_a_bad_record_is_rejected_alone_and_never_quoted(record, reason):
    decoded = decode_records(build_v1(), record() if callable(record) else record, build_plain())
    assert list_posts(decoded.posts) == [build_plain()] * 2
    [reject] = decoded.rejects
    assert reject[:2] == (1, reason)
    assert "secret" not in reject.detail


def test_a_record_at_every_limit_is_read():
    nested = []
    for _ in range(limits.SUPPORTED_NESTING_DEPTH - 2):
        nested = [nested]
    post = build_plain(
        user="{a}:*" + "x" * (limits.MAX_ID_BYTES - 5), text="é" * limits.MAX_TEXT_CHARACTERS
    )
    assert list_posts(decode_records(post | {"pad": nested}).posts) == [post]


def test_a_bad_post_loses_no_other_on_its_page():
    decoded = decode_records({"data": [build_v2(id="1"), build_v2(text=3), build_v2(id="3")]})
    assert (decoded.posts.id, list_reject_reasons(decoded)) == (["1", "3"], ["bad_field"])


def test_follows():
    records = [
        {"follower": 1, "followee": "2"},
        {"user": "a", "friend": "b", "active": False},
        {"user": "a", "friend": "a"},
        {"user_delete": {"id": 7}},
        {"follower": "a"},
    ]
    decoded = create_decoder(Settings()).decode_follows(encode_records(records))
    assert decoded.follows == [Follow("1", "2"), Follow("a", "b", False), Follow("b", "a", False)]
    assert decoded.notices == [Notice("forget", "7")]
    assert (decoded.counts, list_reject_reasons(decoded)) == ({"self_follow": 1}, ["bad_id"])


def test_labels():
    records = [{"text": "ill", "sick": 1}, {"text": " ", "sick": True}, {"text": "ill"}]
    decoded = create_decoder(Settings()).decode_labels(encode_records(records))
    assert (decoded.labels, list_reject_reasons(decoded)) == (
        [Label("ill", True)],
        ["bad_field"] * 2,
    )
