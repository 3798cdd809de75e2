"""`broadstreet feed`, on real servers."""

import asyncio
import csv
import gzip
import io
import json
import random
import signal
import subprocess
import sys
import threading
from itertools import compress
from pathlib import Path

import duckdb
import pytest

from broadstreet.cli import feed as command
from broadstreet.core.errors import UserError
from broadstreet.feed.sender import open_sender
from broadstreet.files.jsonl_encoder import parse_line_time
from broadstreet.kafka import clients
from broadstreet.kafka.consumer import list_partitions
from broadstreet.kafka.producer import BatchProducer
from broadstreet.local import KafkaServer, find_free_port
from broadstreet.settings import Settings
from tests.reference import HOUR, Reference, derive_state
from tests.support.feeding import (
    CASES,
    build_deletion,
    build_scrub,
    invoke_command,
    write_friends,
    write_lines,
)
from tests.support.post_generators import PARK, generate_dense_dataset, make_post
from tests.support.servers import build_environment, reset_signal_handlers, wait_until

DAY = 24 * HOUR
RISK_CASES = sorted((CASES / "risk").glob("*.jsonl"))


@pytest.fixture
def feed(tmp_path):
    def run(deployment, records, *args):
        files = [write_lines(tmp_path / "posts.jsonl", records)] if records else []
        result = invoke_command(command, *files, *args, "--json", settings=deployment.settings)
        return json.loads(result.stdout)

    return run


class LineByLinePipe(io.BufferedReader):
    """A pipe whose lines arrive one at a time."""

    def __init__(self, lines):
        super().__init__(io.BytesIO("\n".join([*lines, ""]).encode()))

    def seekable(self):
        return False

    def read1(self, size=-1):
        return self.readline()


@pytest.fixture
def stdin(monkeypatch, capsys):
    def run(settings, stream):
        monkeypatch.setattr(Settings, "from_environment", lambda: settings)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream))
        command.feed([Path("-")], as_json=True)
        return json.loads(capsys.readouterr().out)

    return run


def read_values_by_partition(settings):
    async def read():
        async with clients.open_consumer(settings, auto_offset_reset="earliest") as consumer:
            partitions = await list_partitions(consumer, settings.topic("tweets"))
            consumer.assign(partitions)
            ends, values = await consumer.end_offsets(partitions), {p: [] for p in partitions}
            while any(len(values[each]) < ends[each] for each in partitions):
                for each, records in (await consumer.getmany(timeout_ms=100)).items():
                    values[each] += [record.value for record in records]
            return list(values.values())

    return asyncio.run(read())


@pytest.mark.parametrize("case", RISK_CASES, ids=lambda case: case.stem)
def test_worked_case(deployment, feed, case):
    follows = case.with_suffix(".follows.csv")
    feed(deployment, [], case, *(["--follows", follows] if follows.exists() else []))
    deployment.drain()
    assert deployment.get_state() == json.loads(case.with_suffix(".expected.json").read_text())


def test_a_shuffled_file_is_distributed_in_time_order_with_no_worker_running(deployment, tmp_path):
    posts, friends = generate_dense_dataset(2)
    shuffled = write_lines(tmp_path / "posts.jsonl", random.Random(0).sample(posts, len(posts)))
    result = deployment.run(
        "feed", shuffled, "--follows", write_friends(tmp_path / "f.csv", friends)
    )
    assert result.stdout == ""
    assert f"400 posts, {len(friends)} follows" in result.stderr

    times = [
        list(map(parse_line_time, values))
        for values in read_values_by_partition(deployment.settings)
    ]
    interleaved = [time for row in zip(*times, strict=True) for time in row]
    assert interleaved == sorted(interleaved)
    deployment.drain()
    deployment.assert_matches_reference(posts, friends, hourly=True)


def test_no_post_is_late_even_if_one_partition_always_stalls(deployment, feed, monkeypatch):
    send = BatchProducer.send_records

    def send_one_partition_last(self, name, values, keys=None, hashes=None):
        for last in (False, True) if name == "tweets" else ():
            selected = (hashes % 4 == 0) == last
            send(self, name, list(compress(values, selected)), None, hashes[selected])()
            if not last:
                deployment.drain()
        return (lambda: None) if name == "tweets" else send(self, name, values, keys, hashes)

    posts, _ = generate_dense_dataset(1, days=3)
    monkeypatch.setattr(BatchProducer, "send_records", send_one_partition_last)
    feed(deployment, posts)
    deployment.drain()
    assert deployment.get_status()["rejects"] == {}
    assert deployment.get_state() == Reference(posts).compute_state()


def test_notices_apply_however_much_later_their_posts_come(deployment, feed):
    posts = [make_post(day, "cat", day * DAY, at=PARK) for day in range(40)]
    posts += [make_post(50, "ana", 40 * DAY, sick=True), make_post(51, "ben", 40 * DAY)]
    posts += [make_post(52, "dan", 40 * DAY, sick=True)]
    output = feed(deployment, [*posts, build_deletion("ana", 50), build_scrub("dan", 52)])
    assert output["sent"] == {"posts": 43, "notices": 2, "follows": 0, "labels": 0}
    deployment.drain()
    assert list(deployment.get_state()) == ["dan"]


@pytest.mark.parametrize("is_drained", [True, False], ids=["clock", "backlog"])
def test_a_file_behind_the_clock_is_refused_before_anything_is_sent(
    deployment, feed, tmp_path, is_drained
):
    feed(deployment, [make_post(n, f"u{n}", 10 * DAY) for n in range(2)])
    if is_drained:
        deployment.drain()
    follows = "--follows", write_friends(tmp_path / "friends.csv", [("ana", "ben")])
    old = [make_post(n, "ana", 9 * DAY - n) for n in (1, 2)]
    current = [make_post(n, "ben", 9 * DAY + n) for n in range(50)]
    for records, cause in (old[:1], "its last post"), (old + current, "2 of its 52 posts"):
        with pytest.raises(UserError, match=f"behind the clock.*{cause}.*replay.*_PREFIX"):
            feed(deployment, records, *follows)
    with pytest.raises(UserError, match=r"old\.jsonl lies behind"):
        feed(deployment, current, write_lines(tmp_path / "old.jsonl", old[:1]))
    assert (len(deployment.read_topic("tweets")), deployment.read_topic("follows")) == (2, [])

    assert feed(deployment, current)["sent"]["posts"] == 50
    assert feed(deployment, old + current, "--allow-late")["sent"]["posts"] == 52


def test_one_outlier_affects_no_other_post_and_no_later_file(deployment, feed):
    posts, _ = generate_dense_dataset(1, days=2)
    feed(deployment, [make_post(900, "x", 700 * DAY), *posts[:100]])
    feed(deployment, posts[100:150])
    deployment.drain()
    feed(deployment, [make_post(901, "x", -700 * DAY), *posts[150:]])
    deployment.drain()
    assert deployment.get_status()["rejects"] == {"far_ahead": 1, "late": 1}
    assert deployment.get_state() == Reference(posts).compute_state()


def test_outliers_are_reported_and_do_not_make_the_next_file_late(deployment, tmp_path):
    posts, _ = generate_dense_dataset(1, days=2)
    outliers = [make_post(900 + n, "x", 3650 * DAY + n) for n in range(2)]
    paths = [tmp_path / "first.jsonl", tmp_path / "second.jsonl"]
    first, second = map(write_lines, paths, ([*outliers, *posts[:100]], posts[100:]), strict=True)
    assert (
        "quarantined: 2 of 102"
        in invoke_command(command, first, settings=deployment.settings).stderr
    )
    assert "late" not in invoke_command(command, second, settings=deployment.settings).stderr


def test_a_pipe_whose_posts_are_all_late_fails(deployment, feed, stdin):
    feed(deployment, [make_post(n, f"u{n}", 10 * DAY) for n in range(2)])
    lines = [json.dumps(make_post(n, "ana", n * DAY)) for n in (2, 3, 10)]
    with pytest.raises(UserError, match=r"behind the clock: 2 of 2 posts.*LATE_HOURS=24"):
        stdin(deployment.settings, LineByLinePipe(lines[:2]))
    assert stdin(deployment.settings, LineByLinePipe(lines))["sent"]["posts"] == 3


def test_follows_alone_and_labels_alone(deployment, feed, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("text,sick\nbieber fever,no\nunsure,\n,yes\n")
    assert feed(deployment, [], "--labels", labels)["set_aside"] == {"unlabelled": 1, "no_text": 1}
    feed(deployment, [], "--follows", write_friends(tmp_path / "friends.csv", [("ana", "ben")]))
    assert deployment.read_topic("labels") == [{"text": "bieber fever", "sick": False}]
    assert deployment.read_topic("follows") == [{"user": "ana", "friend": "ben"}]


def test_only_the_cohort_reaches_kafka(deploy, feed, tmp_path):
    (cohort := tmp_path / "cohort.txt").write_text("ana\nben\n")
    deployment = deploy(cohort=str(cohort))
    follows = write_friends(tmp_path / "friends.csv", [("ana", "ben"), ("ana", "cat")])
    erasure = {"user_delete": {"id_str": "dan"}}
    records = [make_post(1, "ana"), make_post(2, "cat"), build_deletion("cat", 2), erasure]
    assert feed(deployment, records, "--follows", follows)["set_aside"] == {"not_in_cohort": 3}
    on_topics = deployment.read_topic("tweets") + deployment.read_topic("follows")
    assert len(on_topics) == 3
    assert erasure in on_topics
    assert "cat" not in json.dumps(on_topics)


def test_a_bad_row_fails_nothing_unless_none_is_usable(deployment, feed, tmp_path):
    bad = make_post(2, "ben") | {"time": "never"}
    follows = write_friends(tmp_path / "friends.csv", [("ana", "ben")])
    with pytest.raises(UserError, match="no row was usable"):
        feed(deployment, [bad], "--follows", follows)
    assert deployment.read_topic("follows") == []
    output = feed(deployment, [make_post(1, "ana"), bad])
    assert (output["sent"]["posts"], output["rejected"]) == (1, {"bad_time": 1})


@pytest.mark.parametrize("ending", ["close", "interrupt"])
def test_each_line_of_a_pipe_is_sent_at_once(deployment, ending):
    lines = [json.dumps(make_post(1, "ana")), "{not json", json.dumps(make_post(2, "ben"))]
    with subprocess.Popen(
        [sys.executable, "-m", "broadstreet", "feed", "-"],
        env=build_environment(deployment.settings),
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=reset_signal_handlers,
    ) as pipe:
        for line, expected_count in zip(lines, (1, 1, 2), strict=True):
            print(line, file=pipe.stdin, flush=True)
            wait_until(
                lambda n=expected_count: len(deployment.read_topic("tweets")) == n, 60, "the line"
            )
        pipe.stdin.close() if ending == "close" else pipe.send_signal(signal.SIGINT)
        assert pipe.wait(30) == 0
        output = pipe.stderr.read()
    assert "standard input, line 2" in output
    assert "sent to" in output


@pytest.mark.parametrize("first", ['r": "cut"}', '{"user": "ana",', "[1,"])
def test_a_bad_first_line_does_not_end_a_pipe(deployment, stdin, first):
    lines = [first, json.dumps(make_post(1, "ana")), json.dumps(make_post(2, "ben"))]
    output = stdin(deployment.settings, LineByLinePipe(lines))
    assert (output["sent"]["posts"], sum(output["rejected"].values())) == (2, 1)


def test_a_file_on_standard_input_is_sorted_like_any_other(deploy, stdin, tmp_path):
    deployment = deploy(partitions=1)
    posts = write_lines(tmp_path / "posts.jsonl", [make_post(n, "ana", n * DAY) for n in (9, 1)])
    with posts.open("rb") as file:
        stdin(deployment.settings, file)
    assert [each["id"] for each in deployment.read_topic("tweets")] == ["1", "9"]


def test_positions_given_for_the_posts_do_not_misread_the_follows(deployment, feed, tmp_path):
    (posts := tmp_path / "bare.csv").write_text("2010-05-18T10:00:00Z,ana\n")
    follows = "--follows", write_friends(tmp_path / "friends.csv", [("ana", "ben")])
    feed(deployment, [], posts, *follows, "--column", "user=2", "--column", "time=1")
    assert [each["user"] for each in deployment.read_topic("tweets")] == ["ana"]
    assert deployment.read_topic("follows") == [{"user": "ana", "friend": "ben"}]


def test_a_kafka_that_is_unreachable_is_named(settings, stdin, tmp_path):
    posts = write_lines(tmp_path / "posts.jsonl", [make_post(1, "ana")])
    unreachable = settings.replace(kafka=f"127.0.0.1:{find_free_port()}")
    with pytest.raises(UserError, match="cannot reach Kafka"):
        invoke_command(command, posts, settings=unreachable)
    with pytest.raises(UserError, match="cannot reach Kafka"):
        stdin(unreachable, LineByLinePipe([]))


@pytest.mark.long
def test_a_broker_that_dies_midway_is_an_error_and_no_hang(redis_settings, tmp_path):
    def send_after_killing(kafka):
        with open_sender(redis_settings.replace(kafka=kafka.address), ("follows",)) as sender:
            sender.send_in_order("follows", [[b"{}"]])
            kafka.kill()
            sender.send_in_order("follows", [[b"{}"]])

    threads = set(threading.enumerate())
    with KafkaServer(tmp_path) as kafka, pytest.raises(UserError, match="Kafka at"):
        send_after_killing(kafka)
    wait_until(lambda: set(threading.enumerate()) <= threads, 10, "the sender to give up")


@pytest.mark.long
def test_gowalla_new_york_while_the_worker_runs(deploy, shared_data, tmp_path):
    checkins, follows = (
        shared_data / "geo" / f"gowalla_nyc_{name}.csv.gz" for name in ("checkins", "friends")
    )

    def read_rows(path):
        with gzip.open(path, "rt") as file:
            return list(csv.DictReader(file))

    rng = random.Random(2010)
    visits = [
        row | {"lat": float(row["lat"]), "lon": float(row["lon"])} for row in read_rows(checkins)
    ]
    reports = [
        {"user": row["user"], "time": row["time"], "sick": True} for row in rng.sample(visits, 4000)
    ]
    deployment = deploy(partitions=8, idle_seconds=2, session_seconds=10)
    deployment.start_worker()
    deployment.run(
        "feed", checkins, write_lines(tmp_path / "sick.jsonl", reports), "--follows", follows
    )
    deployment.wait_until_drained(120)

    status, events = deployment.get_status(), deployment.read_topic("risk")
    assert (status["rejects"], status["counts"]["posts"]) == ({}, len(visits) + len(reports))
    friends = [(row["user"], row["friend"]) for row in read_rows(follows)]
    reference = Reference([row | {"sick": False} for row in visits] + reports, friends)
    assert deployment.get_state() == reference.compute_state() != {}
    for hour in rng.sample(range(reference.newest // HOUR - 7000, reference.newest // HOUR), 25):
        assert derive_state(events, hour * HOUR) == reference.compute_state(hour * HOUR)


@pytest.mark.long
@pytest.mark.parametrize("format", ["json", "parquet"])
def test_thousands_of_the_longest_posts_are_sorted_and_sent(settings, tmp_path, format):
    duckdb.execute(
        f"""COPY (
            SELECT n AS id, 'ana' AS user, 1274191200 + n * 7919 % 5000 AS time,
                n || repeat(' word', 19990) AS text
            FROM range(5000) AS numbers(n)
        ) TO '{tmp_path}/posts' (FORMAT {format})"""
    )
    result = invoke_command(command, tmp_path / "posts", "--json", settings=settings)
    assert json.loads(result.stdout)["sent"]["posts"] == 5000
