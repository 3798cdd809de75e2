"""The project works when installed as users install it, away from the checkout."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import build_environment

ROOT = Path(__file__).parents[2]
CASES = ROOT / "tests" / "cases" / "risk"

pytestmark = [
    pytest.mark.long,
    pytest.mark.timeout(900),
    pytest.mark.skipif(not shutil.which("uv"), reason="needs uv"),
]


def run_command(*command, cwd):
    result = subprocess.run(
        command, cwd=cwd, env=build_environment(), capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def build_wheel(directory):
    run_command("uv", "build", "--out-dir", directory, ROOT, cwd=directory)
    return next(directory.glob("*.whl"))


def get_git_url(_):
    """Return a URL that installs the last commit, not the working tree."""
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [build_wheel, get_git_url])
def test_replay_runs_after_an_install(tmp_path, source):
    venv, pins = tmp_path / "venv", ROOT / "deploy" / "constraints.txt"
    run_command("uv", "venv", "--python", sys.executable, venv, cwd=tmp_path)
    run_command(
        "uv", "pip", "install", "--python", venv, "-c", pins, source(tmp_path), cwd=tmp_path
    )
    files = [CASES / "friends.jsonl", "--follows", CASES / "friends.follows.csv"]
    lines = run_command(venv / "bin" / "broadstreet", "replay", *files, "--json", cwd=tmp_path)

    levels = {event["user"]: event["level"] for event in map(json.loads, lines.splitlines())}
    expected = json.loads((CASES / "friends.expected.json").read_text())
    assert levels == {user: event["level"] for user, event in expected.items()}
    assert not [*venv.glob("lib/*/site-packages/streams"), *venv.glob("lib/*/site-packages/models")]
