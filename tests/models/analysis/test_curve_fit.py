import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from broadstreet_models.analysis.curve_fit import fit_curves
from broadstreet_models.analysis.outcomes import compute_probabilities
from broadstreet_models.census import microaggregate
from broadstreet_models.city import STUDY, City
from broadstreet_models.rules import Curves
from tests.support.census import build_census, sample_census

PAPER, OTHER, FLAT = Curves(), Curves(0.02, 0.03, 0.008, 0.27), Curves(0.02, 0, 0.003, 0)


def fit_census(census, slack_h=1):
    return fit_curves(microaggregate(census), 0, slack_h)


def get_verdicts(fit):
    return fit.encounters.verdict, fit.sick_friends.verdict


@pytest.mark.parametrize(
    ("truth", "verdict"),
    [(PAPER, "holds"), pytest.param(OTHER, "differs", marks=pytest.mark.long)],
)
def test_a_citys_exponents_are_recovered(truth, verdict):
    fit = fit_census(City(STUDY._replace(contagion=truth)).census())
    assert fit.encounters.rate.value == pytest.approx(truth.encounter_rate, rel=0.15)
    assert fit.sick_friends.rate.value == pytest.approx(truth.friend_rate, rel=0.15)
    assert get_verdicts(fit) == (verdict, verdict)


@pytest.mark.parametrize(
    ("truth", "verdicts", "adoptable"),
    [
        (FLAT, ("no_effect", "no_effect"), set()),
        (PAPER._replace(encounter_rate=0), ("no_effect", "holds"), {"friend"}),
        (PAPER._replace(friend_rate=0), ("holds", "no_effect"), {"encounter"}),
        (PAPER._replace(encounter_scale=0.02), ("differs", "holds"), {"encounter", "friend"}),
        (Curves(0.05, -0.08, 0.003, 0), ("differs", "no_effect"), set()),
    ],
)
def test_each_curve_gets_its_own_verdict(truth, verdicts, adoptable):
    fit = fit_census(sample_census(truth))
    assert get_verdicts(fit) == verdicts
    assert {name.partition("_")[0] for name in fit.get_adoptable_fields()} == adoptable


@pytest.mark.parametrize("seed", range(3))
def test_posting_volume_is_not_mistaken_for_contagion(seed):
    """Each post is sick by a coin flip, and users with many friends post more."""
    rng, census = np.random.default_rng(seed), sample_census(FLAT, seed, people=1500)
    rates = rng.lognormal(0, 0.5, len(census)) * (1 + census["sick_friends"])
    census["post_count"] = 1 + rng.poisson(rates)
    post_counts, first_sick = rng.poisson(rates), rng.geometric(0.015, len(census))
    census["fell_sick"] = first_sick <= post_counts
    census["posts_at_risk"] = np.minimum(first_sick, post_counts)
    assert census["fell_sick"][census["sick_friends"] > 1].mean() > 1.5 * census["fell_sick"].mean()
    assert get_verdicts(fit_census(census)) == ("no_effect", "no_effect")


def test_an_epidemics_peak_is_not_mistaken_for_contagion():
    rng, census = np.random.default_rng(0), sample_census(FLAT, people=1500)
    prevalence = np.exp((census["day"] - census["day"].mean()) / 6)
    census["encounters"] = rng.poisson(2 * prevalence)[:, None]
    census["sick_friends"] = rng.poisson(0.5 * prevalence)
    census["fell_sick"] = rng.random(len(census)) < 0.015 * prevalence
    assert [effect.direction for effect in fit_census(census)[:2]] == ["none", "none"]


@pytest.mark.long
def test_intervals_usually_hold_the_truth():
    is_covered = []
    for seed in range(25):
        fit = fit_census(sample_census(OTHER, seed))
        estimates = zip((*fit.encounters[:2], *fit.sick_friends[:2]), OTHER[:4], strict=True)
        is_covered += [each.low <= true <= each.high for each, true in estimates]
    assert 0.85 <= np.mean(is_covered) < 1


@pytest.mark.parametrize("truth", [PAPER, OTHER])
def test_grouping_does_not_bias_the_curves(truth):
    """Each row has the expected cases of `user_count` users, so there is no sampling noise."""
    census, user_count = sample_census(truth), 1000
    counts = census["encounters"][:, 0], census["sick_friends"]
    census["fell_sick"] = np.rint(user_count * compute_probabilities(truth, 1, *counts))
    groups = microaggregate(census)
    for name in ("people", "posts_at_risk"):
        groups[name] *= user_count
    effects = fit_curves(groups, 0, 1)[:2]
    assert [each.rate.value for each in effects] == pytest.approx(truth[1:4:2], rel=0.02)
    assert [each.scale.value for each in effects] == pytest.approx(truth[:4:2], rel=0.05)


@pytest.mark.parametrize("slack_h", [0.5, 4])
def test_adopted_curves_give_the_fitted_probabilities(slack_h):
    fit = fit_census(sample_census(PAPER, people=2000), slack_h)
    counts = np.array([0, 3, 40, 0, 9]), np.array([0, 0, 0, 7, 4])
    fitted, low, high = fit.compute_band(*counts)
    adopted = Curves(**fit.get_adoptable_fields())
    np.testing.assert_allclose(compute_probabilities(adopted, slack_h, *counts), fitted)
    assert ((low < fitted) & (fitted < high)).all()


def test_a_robot_with_thousands_of_encounters_does_not_bias_the_fit():
    census = sample_census(PAPER)
    robot = build_census(*[(day, 5000, 0, 1, 0) for day in range(14_747, 14_757)])
    biased = fit_census(np.concatenate([census, robot])).encounters.rate.value
    assert biased == pytest.approx(fit_census(census).encounters.rate.value, rel=0.1)


@pytest.mark.parametrize(
    "rows",
    [
        [],
        [(0, 0, 0, 900, 20), (0, 5, 1, 100, 25)],  # too few cases
        [(0, 0, 0, 9000, 200), (0, 5, 1, 100, 19)],  # too few among the exposed
        [(0, 2, 1, 9000, 200)],  # constant counts
        [(0, 0, 0, 100, 100), (0, 5, 1, 100, 100)],  # no non-cases
    ],
)
def test_too_little_data_gives_no_fit(rows):
    assert fit_census(build_census(*rows)) is None


def test_an_effect_just_short_of_significance_is_not_ruled_out():
    effect = fit_census(build_census((0, 0, 0, 10_000, 200), (0, 10, 0, 10_000, 250))).encounters
    assert 0.005 < effect.p_value < 0.05
    assert (effect.direction, effect.verdict) == ("none", "insufficient_data")


def test_a_feed_with_no_friendships_fits_only_the_encounter_curve():
    fit = fit_census(build_census((0, 0, 0, 10_000, 100), (0, 10, 0, 1000, 50)))
    assert fit.sick_friends is None
    expected = {"encounter_scale": 0.01, "encounter_rate": np.log(5) / 10}
    assert fit.get_adoptable_fields() == pytest.approx(expected, rel=1e-2)


ROW = st.tuples(
    st.integers(0, 3),
    st.integers(0, 400),
    st.integers(0, 30),
    st.integers(1, 3000),
    st.floats(0, 1),
).map(lambda row: (*row[:4], round(row[3] * row[4] ** 3)))


@settings(max_examples=25)
@example([(1, 0, 1, 2133, 0), (1, 0, 28, 1113, 1113), (1, 2, 1, 2781, 5), (0, 368, 0, 2471, 781)])
@example([(0, 142, 18, 1817, 971), (0, 91, 6, 465, 1), (0, 71, 29, 1706, 29), (0, 358, 0, 240, 0)])
@given(st.lists(ROW, min_size=1, max_size=8))
def test_any_census_gives_finite_results(rows):
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        fit = fit_census(build_census(*rows))
    for effect in filter(None, fit[:2] if fit else ()):
        assert np.isfinite([*effect.rate, *effect.scale]).all()
        assert effect.rate.low <= effect.rate.value <= effect.rate.high
        assert 0 <= effect.p_value <= 1
