"""The benchmark command runs. This test asserts nothing about its figures."""

import json
import subprocess
import sys

import pytest


@pytest.mark.long
def test_the_benchmark_measures_what_is_installed_and_names_what_is_not(tmp_path, pytestconfig):
    options = "--inputs hard --posts 6000 --plain-posts 1500 --repeats 1 --seconds 0.5 --json"
    result = subprocess.run(
        [sys.executable, "-m", "tests.benchmarks", *options.split(), "--peers", tmp_path / "none"],
        cwd=pytestconfig.rootpath,
        capture_output=True,
        encoding="utf-8",
    )
    assert result.returncode == 0, result.stderr
    rows = list(map(json.loads, result.stdout.splitlines()))

    def find_contenders_with(heading):
        return {row["Contender"] for row in rows if row.get(heading)}

    assert find_contenders_with("Posts a second") == {
        "broadstreet",
        "Per-message baseline",
        "Decode-only baseline",
    }
    assert find_contenders_with("p99 ms") == {"broadstreet", "A bare Kafka relay"}
    assert find_contenders_with("Reason") == {"bytewax", "quix", "pathway", "lent"}
