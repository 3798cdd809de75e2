"""`review` and the share of unscored posts, with real Kafka and Redis."""

import csv
import json
import os
import pty
import subprocess
import sys
import termios

from tests.support.servers import build_environment, wait_until


def build_post(user, text, minute=0, **fields):
    post = {"id": "1", "user": user, "time": f"2010-05-18T14:{minute:02}:00Z", "text": text}
    return post | {"lat": 40.7161, "lon": -73.9612} | fields


def export_queue(deployment, path):
    deployment.run("review", "--out", path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def is_in_raw_mode(terminal_fd):
    return not termios.tcgetattr(terminal_fd)[3] & termios.ICANON


def test_an_exported_queue_is_labelled_and_withdraws_a_wrong_flag(deployment, tmp_path):
    deployment.produce(
        [
            build_post("ana", "I have a fever", 2),
            build_post("ben", "=1+1 I have the flu", 1),
            build_post("well", "nice day"),
            build_post("declared", "I have the flu", sick=True),
            build_post("foreign", "I have the flu", lang="es"),
            build_post("no id", "I have the flu", id=None),
            build_post("edited", "I have the flu"),
            build_post("edited", "nice day", revision=1),
            build_post("deleted", "I have the flu"),
            {"delete": {"status": {"id_str": "1", "user_id_str": "deleted"}}},
            build_post("forgotten", "I have the flu"),
        ]
    )
    deployment.drain()
    deployment.run("forget", "forgotten")
    rows = export_queue(deployment, path := tmp_path / "queue.csv")
    assert [row["text"] for row in rows] == ["I have a fever", "'=1+1 I have the flu"]
    assert path.stat().st_mode & 0o777 == 0o600

    path.write_text(f"id;sick;text\n{rows[0]['id']};no;x\n{rows[1]['id']};;x\nr0;yes;x\n")
    result = deployment.run("review", "--verdicts", path)
    assert "Verdicts sent: 1. Not in the queue: 1." in result.stderr
    deployment.drain()
    state = deployment.get_state()
    assert (state["ana"]["level"], state["ben"]["level"]) == ("exposed", "sick")
    assert deployment.read_topic("labels") == [{"text": "I have a fever", "sick": False}]
    assert [row["id"] for row in export_queue(deployment, path)] == [rows[1]["id"]]


def test_keys_send_verdicts_and_going_back_replaces_one(deployment):
    deployment.produce(
        [build_post("ana", "I have a fever\x1b[2J", 1), build_post("ben", "got flu")]
    )
    controller_fd, terminal_fd = pty.openpty()
    command, output = [sys.executable, "-m", "broadstreet", "review"], b""
    environment = build_environment(deployment.settings)
    with subprocess.Popen(
        command, stdin=terminal_fd, stdout=terminal_fd, env=environment
    ) as process:
        os.close(terminal_fd)
        for prompt_count, key in enumerate("nbyq", 1):
            while output.count(b" of 2 ") < prompt_count:
                output += os.read(controller_fd, 4096)
            wait_until(lambda: is_in_raw_mode(controller_fd), 10, "the key prompt")
            os.write(controller_fd, key.encode())
    os.close(controller_fd)
    assert process.returncode == 0
    assert b"\x1b" not in output
    revisions = [post for post in deployment.read_topic("tweets") if "revision" in post]
    assert [(post["revision"], post["sick"]) for post in revisions] == [(1, False), (2, True)]


def test_status_gives_the_share_of_posts_in_another_language(deployment):
    fields = [{"lang": "es"}, {"lang": "es", "sick": False}, {"lang": "en"}, {}]
    deployment.produce([build_post(f"u{i}", "hola", **each) for i, each in enumerate(fields)])
    deployment.drain()
    status = json.loads(deployment.run("status", "--json").stdout)
    assert (status["counts"]["other_language"], status["unscored_language_share"]) == (1, 0.25)


def test_review_without_a_terminal_names_the_alternative(cli):
    assert "use --out" in cli("review", check=False).stderr
