from types import SimpleNamespace

import pytest

from broadstreet.worker.stages import SessionProgress


@pytest.mark.parametrize(("post_s", "expected"), [(1e-5, 20_000), (1e-3, 3000), (1, 500)])
def test_the_batch_limit_follows_the_cost_of_a_post_and_recovers(post_s, expected):
    progress = SessionProgress(SimpleNamespace(clock=0), SimpleNamespace(sequence_number=0, now=0))
    for cost_s, limit in (post_s, expected), (1e-5, 20_000):
        for _ in range(6):
            progress.update_batch_limit(progress.batch_limit, progress.batch_limit * cost_s)
        assert progress.batch_limit == limit
