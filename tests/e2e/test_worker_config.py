"""Live workers share one model, cohort and list of ignored points."""

from dataclasses import replace

import pytest

from broadstreet.core.errors import UserError
from broadstreet.store.config_compatibility import WorkerConfig
from broadstreet.store.errors import FencedError, StaleStateError
from broadstreet.store.lease import Lease
from broadstreet_models.text.classifier import Classifier
from tests.support.post_generators import make_post


def test_other_files_are_refused_until_every_worker_has_stopped(deploy, tmp_path):
    files = {
        "first.csv": "ana\nben\n",
        "reordered.csv": "ben\r\nana\r\n",
        "second.csv": "ana\ncat\n",
        "points.csv": "lat,lon\n1.5,2.5\n",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    (tmp_path / "other.model").write_bytes(replace(Classifier.load(), bias=-5.0).to_bytes())
    running = deploy(cohort=str(tmp_path / "first.csv"))
    worker = running.start_worker()
    changes = {"cohort": "second.csv", "model": "other.model", "ignore_points": "points.csv"}
    for setting, name in changes.items():
        other = deploy(**{"cohort": str(tmp_path / "reordered.csv"), setting: str(tmp_path / name)})
        with pytest.raises(UserError, match=f"^the fingerprint of BROADSTREET_{setting.upper()} "):
            other.drain()
    assert worker.stderr.count("Working on") == 1

    worker.kill()  # its lease is still live
    restarted = deploy(cohort=str(tmp_path / "second.csv"))
    restarted.produce(
        [make_post(1, "ana", sick=True), make_post(2, "ben", 60), make_post(3, "cat", 60)]
    )
    restarted.drain()
    assert restarted.get_state().keys() == {"ana", "cat"}


def test_of_two_workers_that_start_together_only_one_gets_a_lease(store):
    first, second = (WorkerConfig(store.settings, "grid", model, None) for model in "ab")
    first.register(store)
    second.register(store)
    with pytest.raises(FencedError):
        Lease(store, "first", first.fields).claim(["shard:0"])
    assert Lease(store, "second", second.fields).claim(["shard:1"])
    with pytest.raises(UserError, match="BROADSTREET_MODEL is a here but b"):
        first.register(store)
    with pytest.raises(StaleStateError, match="waiting"):
        WorkerConfig(store.settings, "grid", "c", None).register(store)
