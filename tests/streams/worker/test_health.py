import time

import pytest

from broadstreet.worker.health import Health


@pytest.fixture
def advance_time(monkeypatch):
    now = time.monotonic()

    def advance(seconds):
        nonlocal now
        now += seconds

    monkeypatch.setattr(time, "monotonic", lambda: now)
    return advance


def test_a_long_load_fails_only_readiness(advance_time):
    health = Health(10)
    advance_time(3600)
    assert (health.check_liveness(), health.check_readiness()) == (None, "starting")
    health.set_ready()
    assert (health.check_liveness(), health.check_readiness()) == (None, None)


def test_a_stage_that_hangs_fails_readiness_and_then_liveness(advance_time):
    health = Health(10)
    health.set_ready()
    advance_time(100)
    health.record_progress("ingest")
    assert (health.check_liveness(), health.check_readiness()) == (
        None,
        "score has made no progress for 100 s",
    )
    advance_time(21)
    assert health.check_liveness() == "score has made no progress for 121 s"
