"""The commands of docs/study.md work as written."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.servers import build_environment

MANUAL = (Path(__file__).parents[2] / "docs" / "study.md").read_text()


def test_the_walk_through(deploy, tmp_path):
    setup, *steps = re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)
    environment = build_environment(deploy().settings)
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def run_step(script):
        command = ["bash", "-ec", setup + script]
        result = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    cohort, secret_key = run_step("echo $BROADSTREET_COHORT $BROADSTREET_SECRET_KEY").split()
    deployment = deploy(cohort=cohort, secret_key=secret_key)
    outputs = []
    for script in steps:
        outputs.append(run_step(script))
        if "broadstreet feed" in script:
            deployment.drain()

    _, _, answers, _, ending = outputs
    assert "exposed" in answers
    assert re.search(r"(?m)^\s*ben\s+1\s", answers)
    assert "dev" not in answers
    assert json.loads((tmp_path / "ben.json").read_text())["risk"]["encounters"]["1h"] == 1
    assert " none " in ending
    assert (tmp_path / "report.html").exists()
    assert deployment.get_state() == {}
