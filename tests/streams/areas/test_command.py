import csv
import json

import pytest
from typer.testing import CliRunner

from broadstreet.cli.areas import commands
from tests.support.areas import (
    HARLEM,
    DirectAggregator,
    aggregate_posts,
    make_baseline_posts,
    make_feature,
    make_posts,
    save_polygons,
)
from tests.support.servers import build_environment

FORMULA = '=HYPERLINK("x","Mid, town")'


@pytest.fixture
def counted_settings(store, tmp_path):
    midtown = make_feature(-74, 40.74, -73.97, 40.77, name=FORMULA)
    harlem = make_feature(-73.96, 40.8, -73.93, 40.83, name="Harlem")
    settings = store.settings.replace(areas=save_polygons(tmp_path, midtown, harlem))
    aggregate_posts(
        DirectAggregator(settings, store),
        make_baseline_posts(10) + make_posts(100, 25) + make_posts(40, 4, HARLEM),
    )
    return settings


def run_areas(settings, *args):
    """Return the command's output, without starting a process."""
    result = CliRunner().invoke(commands, list(map(str, args)), env=build_environment(settings))
    assert result.exit_code == 0, result.exception
    return result.stdout


def test_the_table_shows_the_latest_day(counted_settings):
    table = run_areas(counted_settings)
    assert "2010-05-17" not in table
    assert ["2010-05-18", "Harlem", "40"] in [line.split() for line in table.splitlines()]


def test_csv_holds_every_day_and_no_formula(counted_settings, tmp_path):
    run_areas(counted_settings, "--out", tmp_path / "out.CSV")
    rows = list(csv.DictReader((tmp_path / "out.CSV").read_text().splitlines()))
    assert len(rows) == 12
    assert [(row["area"], row["posts"], row["sick"], row["alarm"]) for row in rows[-2:]] == [
        ("'" + FORMULA, "100", "25", "C1 C2"),
        ("Harlem", "40", "", ""),
    ]


def test_geojson_of_the_alarms_has_their_outlines(counted_settings):
    out = run_areas(counted_settings, "--alarms", "--format", "geojson")
    (found,) = json.loads(out)["features"]
    assert found["geometry"] == make_feature(-74, 40.74, -73.97, 40.77)["geometry"]
    assert (found["properties"]["area"], found["properties"]["sick"]) == (FORMULA, 25)


def test_totals_can_be_cut_to_a_range(counted_settings):
    out = run_areas(counted_settings, "--totals", "--from", "2010-05-18", "--json")
    assert json.loads(out) == {"day": "2010-05-18", "posts": 140, "sick": 25}


def test_other_areas_than_the_workers_are_refused_before_a_file_is_touched(
    cli, counted_settings, tmp_path
):
    out = tmp_path / "kept.csv"
    out.write_text("kept")
    result = cli("areas", "--out", out, settings=counted_settings.replace(areas=None), check=False)
    assert "BROADSTREET_AREAS" in result.stderr
    assert (result.returncode, out.read_text()) == (1, "kept")
