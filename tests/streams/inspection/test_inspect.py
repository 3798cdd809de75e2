"""`broadstreet inspect`."""

import json
import random
import tracemalloc
from itertools import combinations

import pytest

from broadstreet.cli import inspect as command
from broadstreet.core.errors import UserError
from broadstreet.inspection import disk_partitions
from broadstreet.settings import Settings
from tests.reference import HOUR, Reference, compute_cell, parse_time
from tests.support.feeding import (
    CASES,
    build_deletion,
    build_scrub,
    invoke_command,
    parse_json_lines,
    write_friends,
    write_lines,
)
from tests.support.post_generators import PARK, SQUARE, generate_dense_dataset, make_post

DAY = 24 * HOUR
EXPECTED = json.loads((CASES / "formats" / "expected.json").read_text())


@pytest.fixture
def inspect(tmp_path):
    def run(records, *args, **settings):
        path = write_lines(tmp_path / "posts.jsonl", records)
        return invoke_command(command, path, *args, settings=Settings(**settings)).stdout

    return run


@pytest.fixture
def findings(inspect):
    return lambda records, *args, **more: json.loads(inspect(records, "--json", *args, **more))


def sort_by_id(posts):
    return sorted(posts, key=lambda each: each["id"])


@pytest.mark.parametrize("name", EXPECTED)
def test_every_format_reads_as_expected(name):
    listed = parse_json_lines(invoke_command(command, "--posts", CASES / "formats" / name).stdout)
    assert sort_by_id(listed) == sort_by_id(EXPECTED[name])


def test_an_edited_tweet_is_one_post_in_its_last_version(inspect):
    def build_version(number, minute, text):
        time = f"2021-06-02T08:{minute}:00.000Z"
        history = {"edit_history_tweet_ids": ["1", *{str(number)} - {"1"}]}
        tweet = {"id": str(number), "author_id": "7", "created_at": time, "text": text}
        return {"data": tweet | history}

    versions = [build_version(1, 15, "a fevre"), build_version(2, 20, "a fever")]
    for order in versions, versions[::-1]:
        assert parse_json_lines(inspect(order, "--posts")) == [
            {"id": "1", "user": "7", "time": "2021-06-02T08:20:00Z", "text": "a fever"}
        ]


def test_posts_with_no_id_repeat_only_if_they_are_the_same(inspect):
    first = {"user": "ana", "time": "2010-05-18T10:00:00Z", "text": "hi"}
    others = [first | {"user": "ben"}, first | {"text": "ho"}, first | SQUARE]
    assert parse_json_lines(inspect([first, *others, first], "--posts")) == [*others, first]


def test_notices_take_effect_before_or_after_their_posts(inspect, findings):
    posts = [
        make_post(1, "ana"),
        make_post(2, "ana"),
        make_post(3, "ana"),
        make_post(4, "ben"),
        make_post(5, "cat"),
    ]
    notices = [build_scrub("ana", 2), build_deletion("ben", 4), {"user_delete": {"id_str": "cat"}}]
    for records in posts + notices, notices + posts:
        listed = parse_json_lines(inspect(records, "--posts"))
        assert [(each["id"], "lat" in each) for each in listed] == [
            ("1", False),
            ("2", False),
            ("3", True),
        ]
        assert findings(records)["set_aside"] == {"notice": 3, "withdrawn": 2, "point:scrubbed": 2}


@pytest.mark.parametrize("seed", range(4))
def test_counts_equal_the_reference_with_and_without_spilling(
    findings, tmp_path, monkeypatch, seed
):
    monkeypatch.setattr(disk_partitions, "MAX_ROWS_IN_MEMORY", [20, 10**6][seed % 2])
    posts, friends = generate_dense_dataset(seed)
    arrivals = random.Random(seed).sample(posts + posts[:50], len(posts) + 50)
    follows = write_friends(tmp_path / "friends.csv", [*friends, ("p1", "stranger")])
    result = findings(arrivals, "--follows", follows)

    reference = Reference(posts)
    visits = [
        (each["user"], compute_cell(each["lat"], each["lon"]), parse_time(each["time"]))
        for each in posts
        if "lat" in each
    ]
    assert result["everyone"] == {
        "users": len({each["user"] for each in posts}),
        "posts": len(posts),
        "located_posts": len(visits),
        "sick_posts": sum(each["sick"] for each in posts),
        "located_sick_posts": sum(each["sick"] and "lat" in each for each in posts),
        "cells": len({where for _, where, _ in visits}),
        "follows": 2 * len(friends) + 2,
        "friendships": len(friends) + 1,
    }
    assert result["friendships_between_authors"] == len(friends)
    assert result["set_aside"] == {"repeat": 50}
    for counts in result["colocation"]:
        pairs = [
            (one, other)
            for one, other in combinations(enumerate(visits), 2)
            if one[1][0] != other[1][0]
            and one[1][1] == other[1][1]
            and abs(one[1][2] - other[1][2]) <= counts["slack_hours"] * HOUR
        ]
        both_ways = pairs + [pair[::-1] for pair in pairs]
        assert counts["pairs"] == len(pairs)
        assert counts["visits_with_company"] == len({one for one, _ in both_ways})
        assert counts["visits_near_sick"] == len(
            {one for one, (_, (user, _, time)) in both_ways if reference.is_sick(user, time)}
        )


def test_geo_active_means_over_100_visits_within_a_month(findings, tmp_path):
    def generate_visits(user, count, days, at=SQUARE):
        return [make_post(n, user, n * days * DAY // 100, at=at) for n in range(count)]

    posts = generate_visits("ana", 101, 29) + generate_visits("ben", 300, 29, PARK)
    posts += (
        generate_visits("cat", 100, 1)
        + generate_visits("dan", 400, 31)
        + generate_visits("eve", 200, 1, at={})
    )
    follows = tmp_path / "follows.csv"
    follows.write_text("follower,followee\nana,ben\nana,cat\ncat,ana\n")
    result = findings(posts, "--follows", follows)
    names = ("users", "posts", "cells", "follows", "friendships")
    assert [result["geo_active"][name] for name in names] == [2, 401, 2, 1, 0]


def test_only_english_posts_with_no_verdict_are_classified(findings):
    sick_post = {
        "user": "ana",
        "time": "2010-05-18T10:00:00Z",
        "text": "I am sick with a fever and flu",
    }
    posts = [
        sick_post | {"id": 1},
        sick_post | {"id": 2, "sick": False},
        sick_post | {"id": 3, "lang": "fr"},
    ]
    assert findings(posts)["everyone"]["sick_posts"] == 1


@pytest.mark.parametrize("outlier_date", ["1974-01-01", "2001-05-18", "2012-05-18", "2999-05-18"])
def test_outlier_date_changes_no_count(findings, outlier_date):
    posts, _ = generate_dense_dataset(1)
    clean = findings(posts)
    result = findings([make_post(0, "p1", at={}) | {"time": f"{outlier_date}T12:00:00Z"}, *posts])
    assert result["span"] | {"stray_count": 0, "stray_dates": []} == clean["span"]
    assert result["colocation"] == clean["colocation"]
    assert result["rejected"] or result["span"]["stray_dates"] == [f"{outlier_date}T12:00:00Z"]


@pytest.mark.parametrize(
    ("days_ahead", "authors", "stray_count"), [(20, "x", 1), (3650, "xx", 2), (20, "xyz", 0)]
)
def test_a_post_that_the_quarantine_would_reject_is_a_stray(
    findings, days_ahead, authors, stray_count
):
    posts, _ = generate_dense_dataset(1)
    posts += [make_post(900 + n, user, days_ahead * DAY + n) for n, user in enumerate(authors)]
    assert findings(posts)["span"]["stray_count"] == stray_count


def test_gaps_are_listed_longest_first(findings):
    hours = [0, 5, 11, 12, 24 * 50, 24 * 50 + 1]
    span = findings([make_post(hour, "ana", hour * HOUR) for hour in hours])["span"]
    assert [gap["hours"] for gap in span["longest_gaps"]] == [24 * 50 - 12, 6]
    assert span["longest_gaps"][1]["after"] == "2010-05-18T05:00:00Z"
    assert (span["gap_count"], span["stray_count"]) == (2, 0)


def test_a_suspect_point_can_be_pasted_into_the_ignore_list(inspect, findings, tmp_path):
    london = {"lat": 51.507351, "lon": -0.127758}
    posts = [make_post(n, f"u{n}", n, at=london) for n in range(20)]
    posts += [make_post(n, "regular", n, at=PARK) for n in range(20, 60)]
    (suspect,) = findings(posts)["suspect_points"]
    assert suspect == {"point": "51.50735,-0.12776", "authors": 20, "visits": 20, "pairs": 190}
    assert "51.50735,-0.12776, makes 100% of the pairs" in inspect(posts)

    (ignored := tmp_path / "ignored.csv").write_text(suspect["point"] + "\n")
    result = findings(posts, ignore_points=str(ignored))
    assert result["suspect_points"] == []
    assert result["colocation"][0]["pairs"] == 0
    assert result["set_aside"] == {"point:ignored": 20}


def test_memory_is_linear_in_the_visits_to_one_cell(findings):
    posts = [make_post(n, f"u{n}", n % HOUR) for n in range(20_000)]
    tracemalloc.start()
    result = findings(posts)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result["colocation"][0]["pairs"] == 20_000 * 19_999 // 2
    assert result["dense_enough"]
    assert peak < 50e6  # a byte a pair would be 200 MB


def test_the_verdict_names_what_is_missing(inspect, tmp_path):
    follows = write_friends(tmp_path / "friends.csv", [("1", "2")])
    output = inspect([make_post(1, "ana", at={}), make_post(2, "ben", at={})], "--follows", follows)
    assert "Too sparse: no post has a trusted point" in output
    assert "No post is sick" in output
    assert "Do the files use the same ids?" in output


def test_positions_given_for_the_posts_do_not_misread_the_follows(tmp_path):
    (posts := tmp_path / "bare.csv").write_text("2010-05-18T10:00:00Z,ana\n")
    follows = "--follows", write_friends(tmp_path / "friends.csv", [("ana", "ben")])
    done = invoke_command(
        command, posts, *follows, "--column", "user=2", "--column", "time=1", "--json"
    )
    assert json.loads(done.stdout)["everyone"]["friendships"] == 1


def test_only_the_cohort_is_counted(findings, tmp_path):
    (cohort := tmp_path / "cohort.txt").write_text("ana\nben\n")
    follows = write_friends(tmp_path / "friends.csv", [("ana", "ben"), ("ana", "cat")])
    posts = [make_post(1, "ana"), make_post(2, "cat")]
    result = findings(posts, "--follows", follows, cohort=str(cohort))
    assert (result["everyone"]["users"], result["everyone"]["friendships"]) == (1, 1)
    assert result["set_aside"] == {"not_in_cohort": 1}


def test_a_bad_row_fails_nothing_unless_none_is_usable(inspect, findings):
    bad = make_post(2, "ben", at={"lat": 95, "lon": 0})
    assert findings([make_post(1, "ana"), bad])["rejected"] == {"bad_point": 1}
    for args in [], ["--posts"]:
        with pytest.raises(UserError, match="no row was usable"):
            inspect([bad], *args)


def test_a_file_whose_every_post_is_withdrawn_has_empty_findings(inspect):
    assert "Too sparse" in inspect([make_post(1, "ana"), build_deletion("ana", 1)])


def test_unscored_language_share_excludes_posts_with_a_verdict(findings):
    base = {"user": "ana", "time": "2010-05-18T10:00:00Z", "text": "tengo fiebre"}
    extras = [{"lang": "es"}, {"lang": "es", "sick": True}, {"lang": "en"}, {}]
    posts = [base | extra | {"id": index} for index, extra in enumerate(extras)]
    result = findings(posts * 2)
    assert (result["unscored_language_posts"], result["unscored_language_share"]) == (1, 0.25)
    assert any("1 of 4 posts (25.0%) are not scored" in line for line in result["verdict"])


@pytest.mark.parametrize("has_other_visits", [False, True])
def test_verdict_says_when_it_depends_on_suspect_points(findings, has_other_visits):
    posts = [make_post(n, f"u{n}", n) for n in range(1200)]
    if has_other_visits:
        points = ({"lat": PARK["lat"] + n // 4 * 1e-5, "lon": PARK["lon"]} for n in range(1200))
        posts += [make_post(n, f"v{n}", n, at=point) for n, point in enumerate(points)]
    result = findings(posts)
    assert result["dense_enough"]
    assert result["without_suspect_points"]["located_posts"] == 1200 * has_other_visits
    assert result["without_suspect_points"]["dense_enough"] == has_other_visits
    assert result["verdict"][0].startswith("Dense enough" if has_other_visits else "Depends on")
    assert result["verdict"][1].startswith("Without the suspect points")
