import csv

import numpy as np
import pytest

from broadstreet_models.clusters.circles import build_circles
from broadstreet_models.clusters.detection import compute_radii_m
from broadstreet_models.clusters.dispersion import estimate_dispersions
from broadstreet_models.clusters.mixture import build_mixture, compute_terms
from broadstreet_models.clusters.replicates import draw_counts, simulate_statistics
from broadstreet_models.clusters.scan import find_clusters
from broadstreet_models.clusters.statistic import compute_expected, fit_day_rates, score_cylinders
from broadstreet_models.gazetteer import load_gazetteer
from tests.support.sparse_city import SparseCity, scan_last_day


def build_line_circles(area_count):
    """Build the circles of `area_count` areas, 1.1 km apart on a line."""
    return build_circles(np.arange(area_count) / 100, np.zeros(area_count), compute_radii_m(1000))


def test_the_permutation_statistic_of_the_new_york_fever_sample(shared_data):
    zips, rows = (
        list(csv.DictReader((shared_data / f"geo/nyc_fever_{name}.csv").read_text().splitlines()))
        for name in ("zips", "cases")
    )
    codes, cases = [row["zip"] for row in zips], np.zeros((len(zips), 24))
    for row in rows:
        cases[codes.index(row["zip"]), int(row["date"][-2:]) - 1] += int(row["cases"])
    lat, lon = np.array([(row["lat"], row["lon"]) for row in zips], float).T
    circles, volume = build_circles(lat, lon, np.arange(0, 3001.0, 10)), np.ones_like(cases)
    expected = compute_expected(cases, volume * fit_day_rates(cases, volume))
    cylinders = score_cylinders(cases, expected, circles, 7)
    best = np.unravel_index(cylinders.log_likelihood_ratio.argmax(), cylinders.observed.shape)
    assert (codes[best[0]], best[2] + 1) == ("11418", 3)
    assert [values[best] for values in cylinders] == pytest.approx(
        [4, 0.670103, 3.845418], abs=1e-6
    )


def test_the_compiled_statistics_are_those_of_scoring_each_replicate():
    cases = np.random.default_rng(1).poisson(0.5, (400, 56)).astype(float)
    circles, expected = build_line_circles(400), compute_expected(cases, np.ones_like(cases))
    totals = circles.sum_values(cases.sum(axis=1))
    mixture = build_mixture(score_cylinders(cases, expected, circles, 7).expected, totals)
    (compiled,) = simulate_statistics(
        cases, expected, circles, mixture, 30, np.random.default_rng(2)
    )
    counts = draw_counts(cases, expected, 7, 30, np.random.default_rng(2))
    terms = [
        compute_terms(mixture, circles.sum_values(replicate))
        for replicate in counts.transpose(2, 0, 1)
    ]
    assert np.isfinite(compiled).sum() > 20
    assert np.exp(compiled) == pytest.approx(np.exp(terms).sum(axis=(1, 2, 3)))


def test_replicates_distribute_an_areas_cases_as_expected():
    cases, expected = np.array([[40.0, 0, 0, 0]]), np.array([[16.0, 4, 0, 20]])
    (counts,) = draw_counts(cases, expected, 3, 20_000, np.random.default_rng(0))
    assert counts.mean(axis=1) == pytest.approx([20, 20, 24], abs=0.1)
    assert counts.var(axis=1) == pytest.approx([10, 10, 9.6], abs=0.4)


@pytest.mark.parametrize(("area_count", "rate"), [(40, 0.02), (6, 0.005)])
def test_p_values_are_not_too_small_with_no_outbreak(area_count, rate):
    rng, circles = np.random.default_rng(3), build_line_circles(area_count)
    signal_count = 0
    for seed in range(150):
        volume = rng.poisson(rng.uniform(20, 200, (area_count, 28)))
        cases = rng.binomial(volume, rate * rng.lognormal(0, 0.5, (area_count, 1)))
        signal_count += bool(find_clusters(cases * 1.0, volume * 1.0, circles, seed, 0.02))
    assert signal_count <= 7


@pytest.mark.parametrize("dispersion", [1, 3])
def test_dispersion_is_estimated_despite_a_past_outbreak(dispersion):
    cases = np.random.default_rng(5).poisson(2 / dispersion, (200, 49)) * float(dispersion)
    cases[:10, 20:25] *= 4
    estimates = estimate_dispersions(cases, np.ones_like(cases), build_line_circles(200))
    assert estimates == pytest.approx(dispersion, rel=0.1)


def test_cases_that_come_in_groups_are_no_cluster_but_an_outbreak_of_them_is():
    rng, circles = np.random.default_rng(6), build_line_circles(40)
    volume = np.full((40, 56), 100.0)
    windows = rng.poisson(0.5, (40, *volume.shape)) * 3.0
    assert sum(bool(find_clusters(cases, volume, circles, 0)) for cases in windows) <= 1
    windows[0, 10:15, -5:] = rng.poisson(2, (5, 5)) * 3
    (cluster,) = find_clusters(windows[0], volume, circles, 0)
    assert 12 in cluster.members


@pytest.mark.parametrize("pattern", ["weekly in one place", "everywhere", "always in one place"])
def test_a_rise_that_is_not_new_and_local_is_no_cluster(pattern):
    factors = np.ones((40, 56))
    cells = {"weekly": np.s_[:3, 6::7], "everywhere": np.s_[:, -3:], "always": np.s_[:3]}
    factors[cells[pattern.split()[0]]] = 6
    rng, circles = np.random.default_rng(4), build_line_circles(40)
    for seed in range(5):
        cases = rng.poisson(factors) * 1.0
        assert find_clusters(cases, np.full_like(cases, 100), circles, seed) == []


def test_an_outbreak_that_is_all_of_the_cases_is_found():
    cases = np.zeros((1, 14))
    cases[0, -2:] = 6
    (cluster,) = find_clusters(cases, np.full_like(cases, 100), build_line_circles(1), 0)
    assert (cluster.day_count, cluster.p_value) == (2, 0.001)


def test_a_planted_outbreak_in_a_sparse_city_is_one_cluster():
    city = SparseCity(seed=2)
    cases, volume = city.simulate_days(56)
    assert scan_last_day(city, cases, volume) == []
    cases, squares = city.plant_outbreak(cases, volume)
    (found,) = scan_last_day(city, cases, volume)
    assert np.isin(squares, found).mean() > 0.5


def test_the_gazetteer_covers_neighborhoods_oceans_and_the_antimeridian():
    gazetteer = load_gazetteer()
    assert gazetteer.find_nearest(40.695, -73.92).name == "Bushwick"
    assert gazetteer.find_nearest(0, -30) is gazetteer.find_nearest(90, 0) is None
    assert {place.name for place in gazetteer.find_in_box(178, -19, -171, -13, 99)} >= {
        "Suva",
        "Apia",
    }
    assert gazetteer.find_in_box(-400, -90, 400, 90, 1)[0].name
