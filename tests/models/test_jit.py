"""The disk cache of compiled kernels."""

import os
import subprocess
import sys

SCRIPT = """
from broadstreet_models.jit import is_cached
from broadstreet_models.text.features import compute_feature_value
print(is_cached(compute_feature_value), compute_feature_value(50), is_cached(compute_feature_value))
"""


def test_what_another_python_compiled_does_not_count_as_cached(tmp_path):
    def run_script():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment).split()

    assert run_script() == [b"False", b"1.0", b"True"]
    (index,) = tmp_path.rglob("*.nbi")
    index.rename(index.with_suffix("").with_suffix(".py311.nbi"))
    assert run_script() == [b"False", b"1.0", b"True"]
