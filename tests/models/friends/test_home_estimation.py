import numpy as np
import pytest

from broadstreet_models.friends.home_areas import convert_to_cartesian
from broadstreet_models.friends.local_words import LocalWords, WordCounts
from broadstreet_models.friends.regions import HomeMap
from tests.support.friends import generate_city_with_words, score_home_estimates


@pytest.fixture(scope="module")
def city():
    return generate_city_with_words(user_count=3000, days=4)


def test_words_locate_more_users_than_friends_alone_with_calibrated_confidence(city):
    graph, points, words = city
    without_words, with_words = (
        score_home_estimates(graph, points, each, seed=1) for each in (None, words)
    )
    assert with_words["correct"] > without_words["correct"] + 0.05
    assert with_words["estimated"] > without_words["estimated"]
    for scores in without_words, with_words:
        assert scores["confidence"] == pytest.approx(
            scores["correct"] / scores["estimated"], abs=0.06
        )


def test_only_words_specific_to_one_region_are_scored():
    counts = WordCounts()
    counts.add(np.arange(60), 30 * ["on the subway"] + 30 * ["on the tube"])
    counts.add(np.array([60, 61, 62]), ["#Tube!", "on the", "tube"])
    lat = np.array(30 * [40.7] + 30 * [51.5] + 2 * [np.nan])
    home_map = HomeMap.from_points(convert_to_cartesian(lat, 0 * lat), 50)
    words = LocalWords(counts.build_matrix(np.append(np.arange(62), -1), 62), home_map)
    regions, shares = words.score_regions(words.counts[[60, 61]])
    assert regions[0, 0] == home_map.regions[59]
    assert shares[0, 0] > 0.9
    assert not shares[1].any()
