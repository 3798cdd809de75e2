"""`broadstreet friends` on files, with no servers."""

import csv
import io
import json
import random

import pytest
from typer.testing import CliRunner

from broadstreet.cli.friends import commands
from broadstreet.core.errors import UserError
from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.store.follow_graph import FollowGraph
from tests.support.friends import generate_towns
from tests.support.friends_store import BROOKLYN, LONDON, NEW_YORK, store_friendships
from tests.support.servers import build_environment

HOMES = [("user", "lat", "lon"), ("ana", *NEW_YORK), ("ben", *BROOKLYN), ("cy", *LONDON)]
FRIENDS = [("user", "friend"), ("ana", "ben"), ("cy", "ana")]


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_command(tmp_path):
    """Return a function that runs the command. Each keyword is a file option and its rows."""

    def run_command(*args, env=None, **tables):
        for option, rows in tables.items():
            with (tmp_path / f"{option}.csv").open("w", newline="") as file:
                csv.writer(file).writerows(rows)
            args += f"--{option}", f"{option}.csv"
        result = CliRunner().invoke(commands, args, env=env, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run_command


def parse_rows(text):
    return list(csv.reader(io.StringIO(text)))


def test_it_saves_both_sides_of_each_friendship(run_command, tmp_path):
    summary = json.loads(run_command("--out", "out.csv", "--json", follows=FRIENDS, homes=HOMES))
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "user,friend,local,lpma,source",
        "ana,ben,true,true,homes",
        "ana,cy,false,true,homes",
        "ben,ana,true,true,homes",
        "cy,ana,false,true,homes",
    ]
    assert (summary["friendships"], summary["distant"]["homes"]) == (2, 2)


def test_only_mutual_active_follows_are_friendships(run_command):
    follows = ["ab1", "ba1", "ac1", "ad1", "da1", "da0", "ae0", "ae1", "ea1", "aa1", "ab1"]
    rows = [(a, b, "true" if active == "1" else "false") for a, b, active in follows]
    labels = parse_rows(run_command(follows=[("follower", "followee", "active"), *rows]))
    assert [user + friend for user, friend, *_ in labels[1:]] == ["ab", "ae", "ba", "ea"]


def test_the_order_of_rows_changes_nothing(run_command):
    pairs, places = generate_towns(400, 2000)
    friends, homes = pairs.tolist(), [(user, *places[user]) for user in range(0, 400, 5)]
    first = run_command(follows=[FRIENDS[0], *friends], homes=[HOMES[0], *homes])
    random.Random(0).shuffle(friends)
    reversed_pairs = [pair[::-1] for pair in friends]
    assert (
        run_command(follows=[FRIENDS[0], *reversed_pairs], homes=[HOMES[0], *homes[::-1]]) == first
    )
    assert {row[4] for row in parse_rows(first)[1:]} >= {"homes", "model"}


def test_places_are_homes_and_lpma_can_be_used_alone(run_command, tmp_path):
    places = [("user", "place"), ("ana", "Peru"), ("ben", "Peru"), ("cy", "Chad")]
    follows = [*FRIENDS, ("cy", "dee")]
    labels = parse_rows(run_command(follows=follows, homes=places))
    assert [row[2] for row in labels[1:3]] == ["true", "false"]
    alone = parse_rows(
        run_command("--method", "lpma", "--estimates", "e.csv", follows=follows, homes=places)
    )
    assert {(row[2] == row[3], row[4]) for row in alone[1:]} == {(True, "lpma")}
    assert parse_rows((tmp_path / "e.csv").read_text())[1][:2] == ["dee", "Chad"]


def test_formulas_are_escaped_and_ordinary_ids_are_unchanged(run_command):
    kept = ["007", "-42", "@ana", "+15551234", 'say "hi", you', "a;b", "é", "9" * 19]
    formulas = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x"]
    labels = parse_rows(
        run_command(follows=[FRIENDS[0], *(("hub", each) for each in kept + formulas)])
    )
    assert {row[0] for row in labels[1:]} == {"hub", *kept, *("'" + each for each in formulas)}


def test_posts_give_homes_and_their_words_locate_a_user_with_no_position(run_command, tmp_path):
    time = "2010-05-18T10:00:00Z"
    posts = [("user", "time", "text", "lat", "lon"), ("lost", time, "late tube again", "", "")]
    posts += [(f"n{n}", time, "late subway again", *NEW_YORK) for n in range(40)]
    posts += [(f"l{n}", time, "late tube again", *LONDON) for n in range(30)]
    labels = run_command("--estimates", "e.csv", follows=[FRIENDS[0], ("n1", "l1")], posts=posts)
    assert parse_rows(labels)[1] == ["l1", "n1", "false", "true", "homes"]
    [(user, lat, lon, confidence)] = parse_rows((tmp_path / "e.csv").read_text())[1:]
    assert user == "lost"
    assert 0.01 < abs(float(lat) - LONDON[0]) + abs(float(lon) - LONDON[1]) < 0.3
    assert float(confidence) > 0.8


def test_withdrawn_posts_give_no_home(run_command, tmp_path):
    posts = [
        {"id": "5", "user": user, "time": "2010-05-18T10:00:00Z", "lat": 51.5, "lon": 0.1}
        for user in ("1", "2", "3", "4", "5")
    ]
    notices = [
        {"delete": {"status": {"id_str": "5", "user_id_str": "3"}}},
        {"scrub_geo": {"user_id_str": "4", "up_to_status_id_str": "9"}},
        {"user_delete": {"id_str": "5"}},
    ]
    (tmp_path / "posts.jsonl").write_text("\n".join(map(json.dumps, posts + notices)))
    labels = run_command(
        "--posts", "posts.jsonl", follows=[FRIENDS[0], *((1, n) for n in range(2, 6))]
    )
    assert [row[4] for row in parse_rows(labels)[1:5]] == ["homes", "model", "model", "model"]


def test_ids_in_a_file_match_the_pseudonyms_in_redis(run_command, store):
    settings = store.settings.replace(secret_key="a key of sixteen or more")
    ana, ben, cy = map(Pseudonymizer(settings).get_stored_id, ("ana", "ben", "cy"))
    store_friendships(store, [(ana, ben), (ana, cy)])
    run_command(env=build_environment(settings), homes=HOMES)
    assert FollowGraph(store).read_contacts([ana]) == [[ben]]


def test_users_outside_the_cohort_are_left_out(run_command, tmp_path):
    (tmp_path / "cohort.txt").write_text("ana\nben\n")
    labels = run_command(env={"BROADSTREET_COHORT": "cohort.txt"}, follows=FRIENDS, homes=HOMES)
    assert [row[0] for row in parse_rows(labels)[1:]] == ["ana", "ben"]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("--out follows.csv", "would be overwritten"),
        ("--out nowhere/out.csv", "cannot write nowhere"),
        ("--out .", "is a folder"),
        ("--json", "share standard output"),
        ("--estimates e.csv", "needs some known homes"),
        ("--p-local 0.3", "both probabilities"),
        ("--p-local 0.1 --p-nonlocal 0.2", "both probabilities"),
        ("--every soon", "such as 90s"),
        ("--every 0", "above 0"),
        ("--every 30d", "labels expire"),
        ("--homes missing.csv", "missing.csv"),
        ("--homes useless.csv", "no row was usable in useless.csv, line 2"),
    ],
)
def test_an_invalid_option_is_named_in_the_error(run_command, tmp_path, args, cause):
    (tmp_path / "useless.csv").write_text("user,lat,lon\nana,91,0\n")
    with pytest.raises(UserError, match=cause):
        run_command(*args.split(), follows=FRIENDS)
