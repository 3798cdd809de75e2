"""Correcting running workers through the command line."""

import json

from tests.support.labels import SLANG, SLANG_UNSEEN
from tests.support.servers import wait_until


def build_post(user):
    return {"user": user, "time": "2010-05-18T14:05:00Z", "text": SLANG_UNSEEN}


def test_two_workers_both_learn_a_slang_word(deployment, tmp_path):
    workers = [deployment.start_worker(wait=False) for _ in range(2)]
    for worker in workers:
        worker.wait_for("Working on")
    wait_until(
        lambda: deployment.get_status()["workers"] == 2, 60, "both workers to take partitions"
    )
    partitions = range(deployment.settings.partitions)

    def is_flagged_on_every_partition(name):
        deployment.produce([build_post(f"{name}-{partition}") for partition in partitions])
        deployment.wait_until_drained()
        return all(f"{name}-{partition}" in deployment.get_state() for partition in partitions)

    assert not is_flagged_on_every_partition("before")
    assert deployment.get_state() == {}

    labels = tmp_path / "labels.jsonl"
    labels.write_text("".join(json.dumps(label) + "\n" for label in SLANG))
    deployment.run("feed", "--labels", str(labels))
    attempts = iter(range(100))
    wait_until(lambda: is_flagged_on_every_partition(next(attempts)), 30, "the word to be flagged")

    status = json.loads(deployment.run("status", "--json").stdout)
    assert (status["workers"], status["learning"]["learnt"]) == (2, len(SLANG))
