"""`classify`, `evaluate` and `train`, which need no servers."""

import json
import os
import pty
import subprocess
import sys
from itertools import product

import pytest

LOCATIONS = ["at work", "in town", "by the lake", "on the bus", "at home", "in class"]


def parse_output(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_classify_gives_a_line_for_every_row(cli):
    rows = [
        {"text": "home with a fever", "id": 7, "user": "ana", "time": "noon", "sick": "not read"},
        {"text": ""},
        {"text": "RT @ana: I have the flu"},
        {"text": "I have the flu", "lang": "es"},
        {"text": "she is sick"},
    ]
    stdin = "\n".join([*map(json.dumps, rows), "{broken", '{"text": "a\\u0000b"}'])
    result = cli("classify", "-", "--explain", input=stdin)
    output = parse_output(result)
    assert [(row["line"], row["sick"], row.get("note")) for row in output] == [
        (1, True, None),
        (2, False, None),
        (3, False, "retweet"),
        (4, False, "other_language"),
        (5, False, None),
        (6, False, "rejected"),
        (7, False, None),
    ]
    assert [row["line"] for row in output if row["score"] is None] == [4, 6]
    assert (output[0]["id"], max(output[0]["why"], key=output[0]["why"].get)) == ("7", "fever")
    assert [row.get("syndrome") for row in output[:3]] == ["unspecified", None, None]
    assert (output[0]["user"], output[0]["time"]) == ("ana", "noon")
    assert output[4]["why"]["she"] < 0
    assert "sick: 1 of 7" in result.stderr


def test_classify_on_a_terminal_prints_columns_and_no_control_characters(tmp_path):
    (tmp_path / "posts.csv").write_text("Text\nI have the flu\x1b[2J\n")
    controller_fd, terminal_fd = pty.openpty()
    command = [sys.executable, "-m", "broadstreet", "classify", tmp_path / "posts.csv"]
    subprocess.run(command, stdout=terminal_fd, check=True)
    heading, row = os.read(controller_fd, 4096).decode().splitlines()
    os.close(controller_fd), os.close(terminal_fd)
    assert heading.split() == ["line", "score", "sick", "text"]
    assert row.endswith("yes   I have the flu [2J")


def test_evaluate_measures_the_labelled_rows(cli, tmp_path):
    rows = [f"I have the flu {location};TRUE" for location in LOCATIONS[:3]]
    rows += ["nice day;1", "I have a fever;0", *["she is sick;no"] * 3, "no label;", "RT @a: hi;1"]
    (tmp_path / "labelled.csv").write_text("\n".join(["Text;Label", *rows]))
    result = cli("evaluate", tmp_path / "labelled.csv", "--json")
    [output] = parse_output(result)
    assert (output["posts"], output["precision"], output["recall"]) == (8, 0.75, 0.75)
    assert output["implied_precision"] == pytest.approx(0.75 / (0.75 + 999 / 4))
    assert "flu" in [feature["phrase"] for feature in output["positive_features"]]
    assert "she" in [feature["phrase"] for feature in output["negative_features"]]
    assert "1 unlabelled, 1 retweet" in result.stderr
    assert "precision at 1 in 1,000" in cli("evaluate", tmp_path / "labelled.csv").stdout


def test_a_trained_model_replaces_the_shipped_one(cli, tmp_path):
    kinds = {"zorp": 1, "got zorp": 1, "I have the flu": 0, "cake": 0}
    rows = [f"{text} {location},{kinds[text]}" for text, location in product(kinds, LOCATIONS)]
    labelled, stream, model = (tmp_path / name for name in ("a.csv", "b.csv", "mine.model"))
    labelled.write_text("\n".join(["text,sick", *rows, *rows]))
    stream.write_text("\n".join(["text", *(f"more cake {location}" for location in LOCATIONS)]))
    result = cli("train", labelled, "--ordinary", stream, "--out", model, "--json")
    [output] = parse_output(result)
    assert (output["posts"], output["roc_area"]) == (len(rows), 1)
    stdin = "text\ngot zorp\nI have the flu\n"
    scored = cli("classify", "-", input=stdin, env={"BROADSTREET_MODEL": str(model)})
    assert [row["sick"] for row in parse_output(scored)] == [True, False]


@pytest.mark.parametrize(
    ("arguments", "content", "cause"),
    [
        ("classify {file}", "words\nhello", "no column `text`"),
        ("classify {file} --model {file}", "text\nhello", "not a valid model"),
        ("evaluate {file}", "text\nhello", "no post has a label"),
        ("train {file} --out {file}.model", "text,sick\nhello,1", "has 1 and 0"),
        ("train {file} --out {file}", "text,sick\nhello,1", "would be overwritten"),
    ],
)
def test_errors_name_their_cause(cli, tmp_path, arguments, content, cause):
    (file := tmp_path / "posts.csv").write_text(content)
    result = cli(*(part.format(file=file) for part in arguments.split()), check=False)
    assert (result.returncode, result.stdout, file.read_text()) == (1, "", content)
    assert cause in result.stderr.splitlines()[-1]
