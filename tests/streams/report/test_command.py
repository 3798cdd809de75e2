import csv
import json
import re
from datetime import date, timedelta
from urllib.parse import unquote

import numpy as np
import pytest

from broadstreet.areas import DayTotal
from broadstreet.report.html import render_page, save_page
from broadstreet.report.reference_series import read_reference
from broadstreet.report.results import analyse_census, analyse_store
from broadstreet.report.summary import to_json
from broadstreet.schema.records import Follow
from broadstreet.settings import Settings
from broadstreet.store.census import write_census
from broadstreet.store.follow_graph import FollowGraph
from broadstreet_models.census import microaggregate
from broadstreet_models.rules import DAY_S, Curves
from tests.support.areas import NOON, DirectAggregator, aggregate_posts, make_posts
from tests.support.census import build_census, sample_census
from tests.support.web import launch_chromium

TRUTH = Curves(0.02, 0.03, 0.008, 0.27)
SICK = [6, 9, 7, 12, 20, 15, 8]
NO_FRIENDS = np.empty(0, np.int64), np.empty(0, np.int64)
MAY_18 = date(2010, 5, 18)


@pytest.fixture
def filled_store(redis_settings, store):
    """A store with a census, a ring of friends and a week of posts."""
    census = sample_census(TRUTH)
    write_census(store, census)
    ring = [(f"person{n}", f"person{(n + 1) % 9}") for n in range(9)]
    FollowGraph(store).apply([Follow(*ends) for pair in ring for ends in (pair, pair[::-1])])
    days = [
        make_posts(100, sick, time=NOON + n * DAY_S, name="person") for n, sick in enumerate(SICK)
    ]
    aggregate_posts(DirectAggregator(redis_settings, store), [post for day in days for post in day])
    return store


def parse_downloads(page):
    links = re.findall(r'download="(\w+)\.csv" href="data:[^,]*,([^"]*)"', page)
    return {name: list(csv.DictReader(unquote(text).splitlines())) for name, text in links}


def test_report_saves_a_page_that_names_nobody_and_prints_settings_that_load(
    filled_store, redis_settings, cli, tmp_path
):
    result = cli("report", "--out", str(tmp_path / "r.html"), settings=redis_settings)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert not re.search(r"person\d", page + result.stdout)
    assert page.count("<figure>") == page.count("<figcaption>") == page.count("<svg") == 12
    assert [int(day["sick_posts"]) for day in parse_downloads(page)["prevalence"]] == SICK

    lines = re.findall(r"^(BROADSTREET_\w+)=(.*)$", result.stdout, re.MULTILINE)
    assert all(f"{name}={value}" in page for name, value in lines)
    adopted = Settings.from_environment(dict(lines)).curves
    assert adopted[1:4:2] == pytest.approx(TRUTH[1:4:2], rel=0.5)


def test_json_holds_the_same_tables_as_the_page(filled_store, redis_settings, cli, tmp_path):
    out, reference = tmp_path / "r.html", tmp_path / "clinic.csv"
    reference.write_text("when,seen,ili\n16 May 2010,900,2.5\n23 May 2010,800,1.5\n30 May 2010,0,?")
    options = ["--reference", str(reference), "--column", "date=when", "--column", "value=ili"]
    result = cli("report", "--json", "--out", str(out), *options, settings=redis_settings)
    report = json.loads(result.stdout)
    assert "line 4" in result.stderr
    assert report["tables"]["reference"] == [
        {"first_day": "2010-05-16", "days": 7, "reference": 2.5, "share": sum(SICK[:5]) / 500}
    ]
    as_text = {
        name: [{key: str(value) for key, value in row.items()} for row in rows]
        for name, rows in report["tables"].items()
        if rows
    }
    assert as_text == parse_downloads(out.read_text("utf-8"))
    assert report["verdicts"] == {"encounters": "differs", "sick_friends": "differs"}


def test_the_page_fits_a_phone_makes_no_request_and_keeps_a_files_name_as_text(
    filled_store, tmp_path
):
    reference, out = tmp_path / "<img src=x> $a_$.csv", tmp_path / "r.html"
    rows = [f"{MAY_18 + timedelta(n)},{3 * sick + 1}" for n, sick in enumerate(SICK)]
    reference.write_text("\n".join(["date,visits", *rows]))
    save_page(analyse_store(filled_store, read_reference(reference)), out)

    with launch_chromium() as browser:
        page, requests = browser.new_page(viewport={"width": 360, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(out.as_uri())
        assert requests == [out.as_uri()]
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert reference.name in page.inner_text("main")
        assert "Correlation 1.00" in page.inner_text("header")
        ids = page.evaluate("[...document.querySelectorAll('[id]')].map(each => each.id)")
        assert len(ids) == len(set(ids))
        with page.expect_download() as download:
            page.click("text=cores.csv")
        assert download.value.path().read_text().splitlines()[1] == "2,9,9,2.0"


def test_an_empty_deployment_gets_a_page_that_says_so(any_store):
    page = render_page(findings := analyse_store(any_store))
    assert "Too little data" in page
    assert "<figure>" not in page
    assert to_json(findings)["settings"] == []


@pytest.mark.parametrize(
    ("out", "cause"), [("missing/r.html", "No such file"), ("clinic.csv", "would be overwritten")]
)
def test_a_bad_output_path_is_a_one_line_error(redis_settings, cli, tmp_path, out, cause):
    (reference := tmp_path / "clinic.csv").write_text("date,visits\n2010-05-18,4")
    options = "--out", tmp_path / out, "--reference", reference
    result = cli("report", *options, settings=redis_settings, check=False)
    [line] = result.stderr.splitlines()
    assert cause in line


def test_four_people_watched_for_a_year_are_not_described():
    census = microaggregate(build_census(*[(day, day % 9, 1, 4, day % 2) for day in range(365)]))
    report = to_json(analyse_census(Settings(), census, (np.array([0, 1]), np.array([1, 2])), []))
    assert report["person_days"] is None
    assert not any(report["tables"].values())


@pytest.mark.parametrize(
    "rows",
    [
        [(0, 0, 0, 500, 0), (0, 1, 1, 60, 0)],  # nobody fell sick
        [(0, 0, 0, 60, 60), (1, 1, 1, 60, 60)],  # everybody did
        [(day, day % 4, 0, 20, 3) for day in range(40)],  # no day is large enough to show
        [(0, 0, 0, 5000, 60), (900, 3000, 200, 70, 30)],  # years apart, with huge counts
    ],
)
@pytest.mark.filterwarnings("error")
def test_odd_data_still_give_a_page(rows):
    totals = [DayTotal(MAY_18, 40, 0), DayTotal(MAY_18 + timedelta(1), None, None)]
    page = render_page(analyse_census(Settings(), build_census(*rows), NO_FRIENDS, totals))
    assert "<figure>" in page
    assert not re.search(r"\b(nan|inf|None)\b", page)


def test_adopted_curves_are_scored_beside_the_papers():
    settings = Settings(**TRUTH._asdict())
    findings = analyse_census(
        settings, microaggregate(sample_census(TRUTH, people=1500)), NO_FRIENDS, []
    )
    loss = to_json(findings)["log_loss"]
    assert loss["in_use"] < loss["paper"]
    assert "the curves in use" in render_page(findings)


def test_a_fit_that_needs_other_levels_says_so():
    census = microaggregate(sample_census(Curves(0.05, 0.05, 0.003, 0), people=1000))
    findings = analyse_census(Settings(), census, NO_FRIENDS, [])
    assert [line.partition("=")[0] for line in to_json(findings)["settings"]] == [
        "BROADSTREET_ENCOUNTER_SCALE",
        "BROADSTREET_ENCOUNTER_RATE",
    ]
    assert re.search(r"Change the levels too: .*BROADSTREET_ELEVATED", render_page(findings))
