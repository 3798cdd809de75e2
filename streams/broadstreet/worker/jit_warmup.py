"""Compiling numba's kernels before the worker takes a lease, which could expire meanwhile."""

import subprocess
import sys

import numpy as np

from broadstreet.schema.event_encoder import EventEncoder
from broadstreet.store.window_members import format_members
from broadstreet_models.areas.row_encoding import hash_texts
from broadstreet_models.areas.sums import sum_day
from broadstreet_models.census import microaggregate
from broadstreet_models.clusters import detection
from broadstreet_models.exposure.facts import REPORT, Facts
from broadstreet_models.exposure.index import ExposureIndex
from broadstreet_models.exposure.update import advance
from broadstreet_models.forecast.forecaster import Forecaster
from broadstreet_models.forecast.snapshot import take_snapshot
from broadstreet_models.friends import home_areas
from broadstreet_models.jit import is_cached
from broadstreet_models.rules import Curves, Rules
from broadstreet_models.text.classifier import Classifier
from broadstreet_models.text.features import extract_symbols

_UNCERTAIN_TEXT = "maybe sick"  # loads the sentence model too


def load_kernels(rules: Rules, curves: Curves, classifier: Classifier) -> None:
    if not (is_cached(advance) and is_cached(extract_symbols)):
        # The compiler never frees some 90 MB, so it runs in a subprocess.
        subprocess.run([sys.executable, "-P", "-m", __name__], capture_output=True, check=False)
    _call_kernels(rules, curves, classifier)


def _call_kernels(rules: Rules, curves: Curves, classifier: Classifier) -> None:
    classifier.predict([_UNCERTAIN_TEXT])
    exposure = ExposureIndex(rules, curves, [0])
    facts = Facts(["", ""], np.array([REPORT, 0]), np.zeros(2, np.int64), np.arange(2))
    format_members(facts, np.arange(2))
    exposure.add(facts)
    exposure.update_contacts("", [], [])
    exposure.withdraw([])
    changes = exposure.advance(0)
    EventEncoder(rules, curves).encode_events(changes)
    for _, census in Forecaster(curves, 1, 1).close_days({0: take_snapshot(exposure, 0)}, 0):
        microaggregate(census)
    ints, floats = np.empty(0, np.int64), np.empty(0)
    home_areas.apply_visits(np.empty(0, home_areas.HOME), ints, ints, floats, floats)
    hash_texts([], np.empty(0, np.uint64))
    sum_day([(ints, ints)])
    detection.compile_kernels()


if __name__ == "__main__":
    _call_kernels(Rules(), Curves(), Classifier.load())
