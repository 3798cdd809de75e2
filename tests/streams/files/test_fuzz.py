"""Seeded corruption of valid input must not raise, drop a record or affect another."""

import csv
import io
import json
import random
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from broadstreet.core.errors import UserError
from broadstreet.core.timestamps import format_time
from broadstreet.files.decoder_factory import create_decoder
from broadstreet.files.follow_graph import load_follows
from broadstreet.files.lookup_tables import read_homes, read_users
from broadstreet.files.read_context import ReadContext
from broadstreet.files.text_rows import read_texts
from broadstreet.report.reference_series import read_reference
from broadstreet.settings import Settings
from tests.support import inputs
from tests.support.inputs import (
    CASES,
    PLACE,
    build_plain,
    build_v1,
    build_v2,
    encode_records,
    list_posts,
    read_post_file,
    write_file,
)

LINKS = {"urls": [{"expanded_url": "https://example.com/a"}]}
RECORDS = [
    build_plain(sick=True, lang="en", accuracy_m=5, source="app", untrusted=None, radius=[0, 0]),
    build_plain(time=1622621700),
    build_v1(
        place=PLACE, source="app", entities=LINKS, geo=None, extended_tweet={"full_text": "x"}
    ),
    build_v1(coordinates=None, place=PLACE),
    build_v2(entities=LINKS, edit_history_tweet_ids=["1"], referenced_tweets=[{"type": "quoted"}]),
    {
        "data": build_v2(geo={"place_id": "p"}),
        "includes": {"places": [{"id": "p", "geo": {"bbox": []}}]},
    },
    {"data": [build_v2(), build_v2()], "includes": {}},
    inputs.build_gnip(location={"geo": PLACE["bounding_box"]}),
    inputs.build_snscrape(),
    {"delete": {"status": {"id_str": "5", "user_id_str": "7"}}},
    {"data": {"user_delete": {"user": {"id": "7"}}}},
    {"verb": "scrub_geo", "actor": {"id": "i:7"}, "target": {"up_to_id": "t:5"}},
    {"follower": "a", "followee": "b", "active": True},
    {"text": "ill", "sick": True},
]
VALUES = [None, True, 0, -1, 1.5, 1e308, 10**30, "", " ", "x", "²", "inf", "nan", "1e999", "\0"]
VALUES += [[], {}, [[]], [1, 2], {"id": 1}, "\ud800", "9999-12-31T23:59:59-23:00", float("nan")]
KEYS = ["user", "time", "data", "actor", "author_id", "date", "created_at", "from_user_id", "posts"]
BYTES = [b"", b'"', b"\\", b",", b";", b"\n", b"\r", b"{", b"}", b"[", b"]", b"\0", b"\xff", b"#"]
FILES = [
    *(path.read_bytes() for path in sorted(CASES.iterdir())),
    json.dumps(RECORDS, indent=1).encode(),
    b"user,date,time,lat,lon,value,text,friend,place\n" + b"a,13/06/21,8:15 PM,1,2,3,x,b,y\n" * 3,
    b"# pairs\n1\t2\n3\t4\n",
]


def mutate_value(value, rng):
    """Return `value` with one member, at any depth, replaced or added."""
    if isinstance(value, dict) and value and rng.random() < 0.9:
        key = rng.choice(KEYS if rng.random() < 0.2 else list(value))
        return value | {key: mutate_value(value.get(key), rng)}
    if isinstance(value, list) and value and rng.random() < 0.8:
        index = rng.randrange(len(value))
        return [*value[:index], mutate_value(value[index], rng), *value[index + 1 :]]
    return rng.choice(VALUES)


def corrupt_bytes(content, rng):
    for _ in range(rng.randint(1, 3)):
        index = rng.randrange(len(content) + 1)
        content = content[:index] + rng.choice(BYTES) + content[index + rng.choice((0, 1, 1, 30)) :]
    return content


def generate_invalid_record(rng):
    record = rng.choice(RECORDS)
    if rng.random() < 0.3:
        return corrupt_bytes(json.dumps(record).encode(), rng)
    return json.dumps(mutate_value(record, rng)).encode()


def summarize_batches(batches):
    return (
        [post for batch in batches for post in list_posts(batch.posts)],
        [item for batch in batches for item in batch.notices],
        [item for batch in batches for item in batch.follows + batch.labels],
        sorted(reject.reason for batch in batches for reject in batch.rejects),
        sorted(name for batch in batches for name in batch.counts.elements()),
    )


@pytest.mark.parametrize("topic", ["tweets", "follows", "labels"])
@pytest.mark.parametrize("seed", range(3))
def test_each_record_has_an_outcome_independent_of_the_batch(topic, seed):
    rng, decode = random.Random(seed), getattr(create_decoder(Settings()), f"decode_{topic}")
    for _ in range(40):
        values = [generate_invalid_record(rng) for _ in range(50)]
        alone = [
            getattr(create_decoder(Settings()), f"decode_{topic}")([value]) for value in values
        ]
        assert all(any(summarize_batches([decoded])) for decoded in alone)
        decode(
            encode_records([rng.choice(RECORDS)] * 2)
        )  # which changes the shape that is tried first
        assert summarize_batches([decode(values)]) == summarize_batches(alone)


def test_chunking_preserves_record_indexes():
    rng = random.Random(0)
    for _ in range(40):
        values, cut = [generate_invalid_record(rng) for _ in range(50)], rng.randrange(50)
        whole = create_decoder(Settings()).decode_tweets(values)
        chunked = create_decoder(Settings()).decode_tweet_chunks([values[:cut], [], values[cut:]])
        assert chunked.posts.record.tolist() == whole.posts.record.tolist()
        assert (chunked.posts.user, chunked.rejects) == (whole.posts.user, whole.rejects)


@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_file_ends_in_rows_rejects_or_one_message(seed, tmp_path):
    rng, used = random.Random(seed), 0
    for _ in range(100):
        path = write_file(tmp_path, corrupt_bytes(rng.choice(FILES), rng))
        with suppress(UserError):
            used += len(read_post_file(path)[0])
        for read in (read_texts, load_follows, read_homes, read_reference, read_users):
            with suppress(UserError):
                list(read(path, ReadContext()))
    assert used > 50


@given(
    st.lists(
        st.builds(
            build_plain,
            user=st.from_regex(r"u[a-zé{}:*,;\"]{0,8}", fullmatch=True),
            time=st.integers(0, 2**33).map(format_time),
            text=st.text('ab é😷,;\t\n"\\{}[]#', max_size=20).map(str.strip),
            lat=st.floats(1, 90),
            lon=st.floats(-180, 180),
        ),
        min_size=1,
        max_size=5,
    ),
    st.sampled_from(",;\t|"),
)
def test_what_is_written_is_read_back(tmp_path_factory, posts, separator):
    table = csv.DictWriter(text := io.StringIO(), list(posts[0]), delimiter=separator)
    table.writeheader()
    table.writerows(posts)
    for content in (text.getvalue(), json.dumps(posts), "\n".join(map(json.dumps, posts))):
        assert read_post_file(write_file(tmp_path_factory.getbasetemp(), content))[0] == posts
