"""Staged records decode to the same posts as their files, in time order."""

import random
import stat

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from broadstreet.decoding.case_fields import resolve_syndromes
from broadstreet.feed.staging import InputPaths, create_staging
from broadstreet.files import spool
from broadstreet.files.decoder_factory import create_decoder
from broadstreet.files.posts import read_posts
from broadstreet.files.read_context import ReadContext
from broadstreet.schema.records import Follow, Notice, Posts
from broadstreet.settings import Settings
from broadstreet_models.syndromes import Syndrome
from tests.reference import format_time
from tests.support.feeding import CASES, build_deletion, build_scrub, write_lines
from tests.support.post_generators import make_post

FORMATS = sorted(path for path in (CASES / "formats").iterdir() if path.name != "expected.json")


def read_spool(lines):
    return [record for batch in lines.read_batches() for record in batch]


def stage_records(**inputs):
    with create_staging() as staged:
        staged.add_inputs(InputPaths(**inputs), ReadContext(), Settings())
        staged.sort_posts()
        return read_spool(staged.notices) + read_spool(staged.posts), read_spool(staged.follows)


def list_post_fields(posts):
    columns = (getattr(posts, name) for name in Posts.__slots__ if name != "record")
    rows = zip(*(np.array(column, object).tolist() for column in columns), strict=True)
    return sorted(map(repr, rows))


def check_round_trip(path):
    read = list(read_posts(path, ReadContext(), Settings()))
    decoded = create_decoder(Settings()).decode_tweets(stage_records(posts=[path])[0])
    assert decoded.rejects == []
    assert list_post_fields(decoded.posts) == list_post_fields(
        Posts.merge([each.posts for each in read])
    )
    assert decoded.notices == [notice for each in read for notice in each.notices]
    assert (np.diff(decoded.posts.time) >= 0).all()


@pytest.mark.parametrize("path", FORMATS, ids=lambda path: path.name)
def test_every_format_round_trips(path):
    check_round_trip(path)


def build_tweet(user, time, text, lang, sick, point, box, source):
    corners = box and [[[box[0], box[1]], [box[0] + 0.25, box[1] + 0.125]]]
    return {
        "id_str": str(time),
        "user": {"id_str": user},
        "created_at": format_time(time),
        "text": text,
        "lang": lang,
        "sick": sick,
        "source": source,
        "coordinates": point and {"coordinates": point},
        "place": box and {"bounding_box": {"coordinates": corners}},
    }


POINTS = st.none() | st.just((0, 0)) | st.tuples(st.floats(-179, 179), st.floats(-89, 89))
TWEETS = st.builds(
    build_tweet,
    user=st.sampled_from(["7", 'a"{b}:\\', "é"]),
    time=st.integers(1, 253_402_300_799),
    text=st.text() | st.sampled_from(["&amp;amp;", "\x01\r\n\u2028\x00", '","time":"']),
    lang=st.sampled_from([None, "en", "fr"]),
    sick=st.sampled_from([None, True, False]),
    point=POINTS,
    box=POINTS,
    source=st.sampled_from([None, "Instagram", "TweetMyJOBS", "Foursquare"]),
)


@settings(max_examples=40)
@given(st.lists(TWEETS, max_size=20))
def test_any_tweet_round_trips(tmp_path_factory, tweets):
    dated_scrub = build_scrub("ben", 2) | {"timestamp_ms": "1622621700000"}
    notices = [build_deletion("ana", 1), dated_scrub, {"user_suspend": {"id": 3}}]
    rough = make_post(1, "ana") | {"accuracy_m": 500}
    path = tmp_path_factory.getbasetemp() / "tweets.jsonl"
    check_round_trip(write_lines(path, [*tweets, *notices, rough]))


def test_the_longest_text_is_sorted_and_sent(tmp_path):
    posts = [make_post(1, "ana", 9) | {"text": "\x02" * 100_000}, make_post(2, "ben")]
    check_round_trip(write_lines(tmp_path / "long.jsonl", posts))


@given(st.lists(st.text("abc", min_size=1, max_size=40), min_size=1), st.integers(1, 200))
def test_spool_is_sorted_for_any_run_and_block_size(lines, run_bytes):
    with pytest.MonkeyPatch.context() as patch, create_staging() as staged:
        patch.setattr(spool, "_RUN_BYTES", run_bytes)
        patch.setattr(spool, "_BATCH_BYTES", 9)
        patch.setattr(spool, "_BLOCKS_PER_BATCH", 3)
        staged.posts.add("\n".join([*lines, ""]).encode())
        staged.posts.sort()
        assert read_spool(staged.posts) == sorted(map(str.encode, lines))


def test_files_that_are_each_in_order_are_merged(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "_BATCH_BYTES", 1000)
    times = random.Random(1).sample(range(10**6), 600)
    paths = [
        write_lines(tmp_path / f"{n}.jsonl", [make_post(t, "ana", t) for t in sorted(times[n::3])])
        for n in range(3)
    ]
    posts = create_decoder(Settings()).decode_tweets(stage_records(posts=paths)[0]).posts
    assert list(map(int, posts.id)) == sorted(times)


def test_follows_keep_their_order_and_their_notices(tmp_path):
    rows = [
        {"user": "ana", "friend": "ben"},
        {"follower": "ben", "followee": "ana", "active": False},
        {"user_delete": {"id_str": "cat"}},
    ]
    _, follows = stage_records(follows=[write_lines(tmp_path / "follows.jsonl", rows)])
    decoded = create_decoder(Settings()).decode_follows(follows)
    assert decoded.follows == [
        Follow("ana", "ben"),
        Follow("ben", "ana"),
        Follow("ben", "ana", active=False),
    ]
    assert decoded.notices == [Notice("forget", "cat")]


def test_staging_directory_is_private_and_is_removed():
    with create_staging() as staged:
        directory = staged.posts.path.parent
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700
    assert not directory.exists()


@pytest.mark.parametrize("file_format", ["jsonl", "csv"])
@pytest.mark.parametrize("aggregate_only", [False, True])
def test_syndrome_is_the_posts_own_or_else_that_of_its_text(tmp_path, file_format, aggregate_only):
    header = "id", "user", "time", "text", "sick", "syndrome"
    fields = [(True, "Gastrointestinal"), (True, None), (False, "other"), (True, "other")]
    rows = [(n, "ana", 1622621700 + n, "a bad cough", *pair) for n, pair in enumerate(fields)]
    path = write_lines(tmp_path / "posts", [dict(zip(header, row, strict=True)) for row in rows])
    if file_format == "csv":
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in [header, *rows]))
    context = ReadContext()
    with create_staging() as staged:
        staged.add_inputs(InputPaths([path]), context, Settings(aggregate_only=aggregate_only))
        posts = create_decoder(Settings()).decode_tweets(read_spool(staged.posts)).posts
    syndromes = resolve_syndromes(posts, np.flatnonzero(posts.verdict == 1))
    assert syndromes.tolist() == [Syndrome.GASTROINTESTINAL, Syndrome.RESPIRATORY]
    assert (len(posts), any(posts.text)) == (3, not aggregate_only)
    assert [example.detail[:10] for example in context.examples] == ["`syndrome`"]
