"""The example in docs/python.md, inside a running event loop and on real servers."""

import asyncio
import json
import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars
import pytest

import broadstreet
from tests.support.feeding import CASES

DOCUMENT = Path(__file__).parents[2] / "docs" / "python.md"


def test_documented_example_runs_inside_an_event_loop(tmp_path, monkeypatch):
    shutil.copy(CASES / "risk" / "friends.jsonl", tmp_path / "posts.jsonl")
    shutil.copy(CASES / "risk" / "friends.follows.csv", tmp_path / "follows.csv")
    monkeypatch.chdir(tmp_path)
    results, run_replay, namespace = [], broadstreet.run_replay, {}

    def record_replay(*args, **options):
        results.append(run_replay(*args, **options))
        return results[-1]

    async def run_cell():
        exec(re.search(r"```python\n(.*?)```", DOCUMENT.read_text(), re.DOTALL)[1], namespace)

    monkeypatch.setattr(broadstreet, "run_replay", record_replay)
    asyncio.run(run_cell())

    expected = json.loads((CASES / "risk" / "friends.expected.json").read_text())
    risks = {row["user"]: row for row in namespace["risks"].to_dicts()}
    assert risks.keys() == expected.keys()
    for user, fields in expected.items():
        assert risks[user]["level"] == fields["level"]
    [result] = results
    assert len(result.events.to_pandas()) == result.counts["risk_events"] > 0
    assert len(result.alerts.to_polars()) == result.counts["alerts"] > 0
    assert max(result.events["as_of"]) <= result.clock
    assert result.areas.to_polars().columns[:2] == ["day", "area"]


@pytest.mark.long
def test_history_has_a_person_day_for_each_forecast():
    times = [datetime(2021, 6, 1, 12, tzinfo=UTC) + timedelta(days) for days in range(3)]
    rows = [{"user": user, "time": time} for time in times for user in ("ana", "ben")]
    posts = polars.DataFrame(rows).with_columns(lat=40.73, lon=-73.99)
    result = broadstreet.run_replay(posts)
    person_days = sorted(result.person_days.to_polars().select("day", "user").rows())
    assert person_days == [(time.date(), user) for time in times[1:] for user in ("ana", "ben")]
    assert len(result.clusters.to_pandas()) == 0
