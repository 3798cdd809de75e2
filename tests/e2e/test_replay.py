"""`broadstreet replay`. Each run starts servers of its own, so the quick tests check much."""

import json
import random
import signal
import stat
from pathlib import Path

import psutil
import pytest

from broadstreet.cli import replay as command
from broadstreet.core.errors import UserError
from broadstreet.local import find_free_port
from broadstreet.settings import Settings
from tests.reference import HOUR, Reference, derive_state, extract_risk, format_time
from tests.support.feeding import (
    CASES,
    invoke_command,
    parse_json_lines,
    write_friends,
    write_lines,
)
from tests.support.post_generators import generate_dense_dataset, make_post
from tests.support.servers import wait_until

RISK_CASES = [
    pytest.param(case, id=case.stem, marks=[] if case.stem == "friends" else pytest.mark.long)
    for case in sorted((CASES / "risk").glob("*.jsonl"))
]


def parse_state(output):
    return {event["user"]: extract_risk(event) for event in parse_json_lines(output)}


@pytest.mark.parametrize("case", RISK_CASES)
def test_worked_case(cli, case):
    follows = case.with_suffix(".follows.csv")
    result = cli("replay", case, "--json", *(["--follows", follows] if follows.exists() else []))
    assert parse_state(result.stdout) == json.loads(case.with_suffix(".expected.json").read_text())


def test_an_unsorted_archive_with_outliers_from_files_to_events_and_report(cli, tmp_path):
    posts, friends = generate_dense_dataset(5)
    invalid = [make_post(n, "x", days * 24 * HOUR + n) for n, days in enumerate([20, 3650, 3650])]
    invalid.append(make_post(0, "y") | {"time": "never"})
    shuffled = random.Random(0).sample(posts + invalid, len(posts) + 4)
    events, report, temporary_directory = (
        tmp_path / "events.jsonl",
        tmp_path / "report.html",
        tmp_path / "tmp",
    )
    events.write_text("left from before")
    temporary_directory.mkdir()
    (reference := tmp_path / "flu.csv").write_text("on,a,b\n2010-05-18,3,4\n2010-05-19,5,6\n")
    result = cli(
        *("replay", *(write_lines(tmp_path / f"{n}.jsonl", shuffled[n::2]) for n in range(2))),
        *("--follows", write_friends(tmp_path / "friends.csv", friends), "--json"),
        *("--events", events, "--report", report, "--reference", reference),
        *("--column", "date=on", "--column", "value=b"),
        settings=Settings(
            kafka=f"127.0.0.1:{find_free_port()}", redis=f"redis://127.0.0.1:{find_free_port()}"
        ),
        env={"TMPDIR": str(temporary_directory)},
    )

    reference, saved = Reference(posts, friends), parse_json_lines(events.read_text())
    assert parse_state(result.stdout) == reference.compute_state() != {}
    for hour in range(min(reference.times) // HOUR, reference.newest // HOUR):
        assert derive_state(saved, hour * HOUR) == reference.compute_state(hour * HOUR)
    assert saved == sorted(saved, key=lambda event: event["as_of"])
    assert stat.S_IMODE(events.stat().st_mode) == 0o600
    assert "</html>" in report.read_text()
    for output in "400 posts", f"{len(saved):,} risk events", "3 far_ahead", "1 bad_time":
        assert output in result.stderr
    assert f"clock: {format_time(reference.newest)}" in result.stderr
    assert list(temporary_directory.iterdir()) == []


@pytest.mark.long
def test_labels_are_learned_before_the_first_post(cli, tmp_path):
    text = "got the zorbles from my flatmate"
    posts = write_lines(
        tmp_path / "posts.jsonl", [make_post(1, "ana") | {"sick": None, "text": text}]
    )
    labels = write_lines(tmp_path / "labels.jsonl", [{"text": text, "sick": True}])
    assert "Nobody is sick" in cli("replay", posts).stderr
    assert ["ana", "sick"] in [
        line.split()[:2] for line in cli("replay", posts, "--labels", labels).stdout.splitlines()
    ]


@pytest.mark.long
def test_it_fails_if_the_worker_accepts_no_post(cli):
    future = json.dumps(make_post(1, "ana") | {"time": "2999-01-01T00:00:00Z"})
    result = cli("replay", "-", input=future, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "no post was usable (1 future)" in result.stderr


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["absent.jsonl"], "cannot read absent.jsonl"),
        (["."], "it is a folder"),
        (["--follows", "absent.csv"], "cannot read absent.csv"),
        (["--events", "absent/events.jsonl"], "cannot write absent/events.jsonl"),
        (["--report", "."], "it is a folder"),
        (["--events", "./posts.jsonl"], "would be overwritten"),
        (["--events", "out", "--report", "out"], "would be overwritten"),
        (["--events", "-", "--json"], "standard output"),
        (["--reference", "posts.jsonl"], "add --report"),
        (["--reference", "posts.jsonl", "--report", "out"], "posts.jsonl"),
        (["--timezone", "Mars"], "--timezone"),
    ],
)
def test_a_bad_argument_is_refused_before_any_server_starts(tmp_path, monkeypatch, args, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("broadstreet.jobs.replay.throwaway_servers")
    posts = write_lines(Path("posts.jsonl"), [make_post(1, "ana")])
    with pytest.raises(UserError, match=cause):
        invoke_command(command, posts, *args)
    assert list(Path().iterdir()) == [posts]


@pytest.mark.parametrize("stage", ["starting", pytest.param("working", marks=pytest.mark.long)])
def test_ctrl_c_leaves_nothing_behind(cli, tmp_path, stage):
    (temporary_directory := tmp_path / "tmp").mkdir()
    count = 1 if stage == "starting" else 100_000
    posts = [make_post(n, f"u{n % 500}", n * 600, sick=n % 9 == 0) for n in range(count)]
    replay = cli.start(
        *(
            "replay",
            write_lines(tmp_path / "posts.jsonl", posts),
            "--events",
            temporary_directory / "out",
        ),
        env={"TMPDIR": str(temporary_directory), "BROADSTREET_LOG_LEVEL": "debug"},
    )
    wait_until(lambda: any(temporary_directory.glob("*/redis")), 60, "the servers to be launched")
    if stage == "working":
        replay.wait_for("Working on")
    children = psutil.Process(replay.pid).children(recursive=True)
    replay.signal(signal.SIGINT)

    assert replay.wait() == 130
    assert "Traceback" not in replay.stderr
    assert psutil.wait_procs(children, 10)[1] == []
    wait_until(lambda: not any(temporary_directory.iterdir()), 10, "its directories to be removed")
