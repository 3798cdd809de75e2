"""The functions of `import broadstreet` that need no servers."""

import asyncio
import json
import signal
import subprocess
import sys
import threading
from datetime import UTC, datetime

import pandas
import polars
import pytest

import broadstreet
from broadstreet.api.blocking import run_outside_event_loop
from broadstreet.cli import inspect as inspect_command
from tests.support.feeding import invoke_command, write_lines

SICK_TEXT = "home sick with the flu, fever and chills"
POSTS = [
    {"id": 1400000000000000001 + index, "user": f"u{index % 7}", "text": text, **point}
    | {"time": datetime(2021, 6, 2, 8, index, tzinfo=UTC)}
    for index, (text, point) in enumerate(
        [(SICK_TEXT, {"lat": 40.73, "lon": -73.99}), (None, {"lat": None, "lon": None})] * 15
    )
]
FRAME_TYPES = [pandas.DataFrame, polars.DataFrame, polars.LazyFrame]


@pytest.mark.parametrize("frame_type", FRAME_TYPES)
def test_frame_gives_the_same_inspection_as_the_command(frame_type, tmp_path):
    records = [post | {"time": post["time"].isoformat()} for post in POSTS]
    path = write_lines(tmp_path / "posts.jsonl", records)
    expected = json.loads(invoke_command(inspect_command, path, "--json").stdout)
    inspection = broadstreet.inspect_posts(frame_type(POSTS))
    assert inspection.totals.to_dicts()[0] == {"group": "everyone", **expected["everyone"]}
    assert inspection.colocation.to_polars().to_dicts() == expected["colocation"]
    assert inspection.suspect_points.to_pandas().to_dict("records") == expected["suspect_points"]
    assert inspection.summary.span.first == "2021-06-02T08:00:00Z"
    assert inspection.totals["sick_posts"][0] == 15


def test_read_options_apply_to_a_frame_and_its_index():
    frame = pandas.DataFrame({"who": ["ana"], "time": [pandas.Timestamp("2021-06-02 04:15")]})
    options = {"columns": {"user": "who"}, "timezone": "America/New_York"}
    inspection = broadstreet.inspect_posts(frame.set_index("time"), **options)
    assert inspection.summary.span.first == "2021-06-02T08:15:00Z"


def test_invalid_argument_names_its_cause():
    frame = pandas.DataFrame(POSTS)
    with pytest.raises(broadstreet.UserError, match="no column `user`"):
        broadstreet.inspect_posts(frame.drop(columns="user"))
    with pytest.raises(broadstreet.UserError, match="rounded"):
        broadstreet.inspect_posts(frame.assign(user=9.06e17))
    with pytest.raises(TypeError, match=r"`posts` must be a path.*got int"):
        broadstreet.inspect_posts(7)
    with pytest.raises(TypeError, match="'zone'"):
        broadstreet.inspect_posts(frame, zone="UTC")
    with pytest.raises(broadstreet.UserError, match="`method`"):
        broadstreet.label_friends(frame, method="other")


@pytest.mark.parametrize(
    "convert",
    [list, pandas.Series, polars.Series, lambda texts: pandas.DataFrame({"text": texts})],
)
def test_every_text_gets_a_row_in_order(convert):
    table = broadstreet.classify_texts(convert(["", SICK_TEXT, None, "nice day"]), explain=True)
    assert table["line"] == [1, 2, 3, 4]
    assert table.to_pandas()["sick"].tolist() == [False, True, False, False]
    assert table.to_polars()["why"][1][0]["share"] > 0


def test_friends_are_labelled_from_frames():
    follows = polars.DataFrame({"user": ["=a", "=a"], "friend": ["b", "c"]})
    homes = pandas.DataFrame({"user": ["=a", "b", "c"], "lat": [40.7, 40.7, 51.5], "lon": -74.0})
    result = broadstreet.label_friends(follows, homes=homes)
    rows = result.labels.to_polars().filter(user="=a").select("friend", "local", "source").rows()
    assert sorted(rows) == [("b", True, "homes"), ("c", False, "homes")]
    assert broadstreet.label_friends(result.labels).summary.friendships == 2


def test_interrupt_stops_a_job_that_runs_beside_an_event_loop():
    stopped = threading.Event()

    def run_job(show_progress):
        try:
            with show_progress("Working", None) as on_progress:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                while not stopped.wait(0.01):
                    on_progress(0)
        finally:
            stopped.set()

    async def run_cell():
        signal.signal(signal.SIGINT, signal.default_int_handler)  # as Jupyter does
        with pytest.raises(KeyboardInterrupt):
            run_outside_event_loop(run_job)

    asyncio.run(run_cell())
    assert stopped.is_set()


def test_import_loads_no_library():
    code = "import sys, broadstreet; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "msgspec", "rich", "pandas", "polars"} & set(modules)
