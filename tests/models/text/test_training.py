from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_array

from broadstreet_models.text.classifier import ModelError
from broadstreet_models.text.metrics import compute_metrics, select_threshold
from broadstreet_models.text.ranking_svm import fit_ranking
from broadstreet_models.text.training import ORDINARY, OTHER, POOL, SICK, Corpus, train

LOCATIONS = ["at work", "in town", "by the lake", "on the bus", "at home", "in class", "next door"]


def build_corpus(**texts):
    kinds = {"sick": SICK, "other": OTHER, "pool": POOL, "ordinary": ORDINARY}
    rows = [(text, kinds[kind]) for kind, group in texts.items() for text in group]
    ones = np.ones(len(rows))
    return Corpus([text for text, _ in rows], np.array([kind for _, kind in rows]), ones, ones)


def build_texts(*subjects):
    return [f"{subject} {location}" for subject, location in product(subjects, LOCATIONS)]


@pytest.mark.parametrize("seed", range(3))
def test_the_ranking_is_the_optimum_over_every_listed_pair(seed):
    random = np.random.default_rng(seed)
    rows, grades = random.integers(0, 2, (40, 5)).astype(float), random.integers(0, 3, 40)
    weights, costs = random.uniform(0.1, 2, 40), {(2, 0): 0.3, (1, 0): 0.05}

    def compute_objective(vector):
        scores = rows @ vector
        return vector @ vector / 2 + sum(
            costs.get((grades[i], grades[j]), 0)
            * (weights[i] * weights[j])
            * max(0, 1 - scores[i] + scores[j]) ** 2
            for i, j in product(range(40), repeat=2)
        )

    fitted = fit_ranking(csr_array(rows), grades, weights, costs)
    assert fitted == pytest.approx(minimize(compute_objective, np.zeros(5)).x, abs=0.01)


def test_the_cascade_learns_a_word_that_is_only_in_the_pool():
    labelled = {
        "sick": build_texts("ugh zorp", "got zorp", "zorp now") * 9,
        "other": build_texts("tea", "cake") * 9,
    }
    pool = build_texts("ugh zorp blick", *(f"tea or cake {number}" for number in range(9)))
    without_pool = train(build_corpus(**labelled), 0.1).classifier
    with_pool = train(build_corpus(**labelled, pool=pool, ordinary=build_texts("more tea")), 0.1)
    assert without_pool.explain("blick") == {}
    assert with_pool.classifier.explain("blick")["blick"] > 0
    assert with_pool.cascade_sick_count == len(LOCATIONS)
    assert with_pool.cascade_other_count >= 2 * len(LOCATIONS)


def test_training_is_deterministic_and_ignores_words_seen_fewer_than_three_times():
    sick = [*build_texts("zorp", "got zorp"), "twice zorp", "zorp twice", *["thrice"] * 3]
    posts = build_corpus(sick=sick, other=build_texts("tea", "cake"))
    model = train(posts, 0.5).classifier
    assert model.predict(["zorp", "cake", ""]).tolist() == [True, False, False]
    assert (bool(model.explain("twice")), bool(model.explain("thrice"))) == (False, True)
    assert train(posts, 0.5).classifier.to_bytes() == model.to_bytes()


def test_a_corpus_that_is_too_small_is_rejected():
    with pytest.raises(ModelError, match="has 7 and 14"):
        train(build_corpus(sick=build_texts("zorp"), other=build_texts("tea", "cake")), 0.1)
    with pytest.raises(ModelError, match="needs more text"):
        train(build_corpus(sick=list("abcdefgh"), other=list("ijklmnop")), 0.1)


def test_a_lower_prevalence_gives_a_higher_threshold():
    sick = np.arange(20_000) < 10_000
    scores = np.random.default_rng(0).normal(3.0 * sick)
    even, rare = (select_threshold(scores, sick, np.ones(20_000), share) for share in (0.5, 0.001))
    assert even == pytest.approx(1.5, abs=0.2)
    assert rare > 3


def test_the_threshold_is_centered_and_avoids_a_narrow_optimum():
    scores = np.r_[np.linspace(-2, -1, 50), np.linspace(1, 2, 50)]
    assert select_threshold(scores, scores > 0, np.ones(100), 0.5) == pytest.approx(0, abs=0.05)
    # F1 is highest in a narrow interval at 0.1, just above many negatives.
    scores = np.r_[np.full(500, 0.099), 0.101, np.linspace(1, 3, 50)]
    assert 0.3 < select_threshold(scores, scores > 0.1, np.ones(551), 0.1) < 1


def test_metrics_match_a_worked_example():
    scores = np.array([3, 2, -1, 1, -2, -3, -4, -5.0])
    metrics = compute_metrics(scores, np.arange(8) < 3, 0.001)
    assert (metrics.precision, metrics.recall, metrics.f1) == pytest.approx((2 / 3, 2 / 3, 2 / 3))
    assert metrics.roc_area == pytest.approx(14 / 15)
    assert metrics.implied_precision == pytest.approx(2 / 3 / (2 / 3 + 999 / 5))
    assert metrics.recall_interval == pytest.approx((0.208, 0.939), abs=0.001)
    assert compute_metrics(-np.ones(3), np.zeros(3, bool), 0.001)[3:9] == (None,) * 6
