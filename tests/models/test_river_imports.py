import subprocess
import sys

SCRIPT = """
import sys
import numpy as np
from broadstreet_models.forecast.features import FEATURE_COUNT
from broadstreet_models.forecast.learner import Learner
from broadstreet_models.text import classifier, corrections, drift

learner, features = Learner(), np.eye(FEATURE_COUNT, dtype=np.int8)
learner.predict(features, 0.1)
learner.learn_day(features, features[0] > 0, seed=0)
base = classifier.Classifier.load()
assert corrections.Corrector(base, np.zeros_like(base.weights)).learn("got the zorp again", True)
monitor = drift.DriftMonitor()
monitor.add(np.zeros(100_000, bool))
assert monitor.read().rate == 0
print(sys.get_lazy_imports(), sys.get_lazy_imports_filter())
print(*sys.modules.keys() & {"scipy.stats", "river.datasets"})
"""


def test_the_learners_load_only_what_they_use_and_leave_imports_as_they_were():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    assert output.split() == ["normal", "None"]
