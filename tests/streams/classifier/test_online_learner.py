"""Corrections on the labels topic, with real Kafka and Redis."""

import asyncio
import json
import threading
from contextlib import asynccontextmanager, closing
from pathlib import Path

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewTopic, RecordsToDelete

from broadstreet.classifier import online_learner
from broadstreet.classifier.online_learner import OnlineLearner
from broadstreet.kafka import clients
from broadstreet.kafka.topics import ensure_topics
from broadstreet.local import RedisServer
from broadstreet.store import model_corrections
from broadstreet.store.connection import Store
from broadstreet.store.model_corrections import (
    CorrectionStore,
    Snapshot,
    Summary,
    read_learning_status,
)
from broadstreet_models.text.classifier import Classifier
from tests.support.labels import SLANG, SLANG_UNSEEN, build_slang_labels, build_wrong_labels

FIRST_RELEASE = Path(__file__).parents[2] / "models" / "text" / "first_release"


@pytest.fixture(autouse=True)
def shorten_poll_interval(monkeypatch):
    monkeypatch.setattr(online_learner, "_POLL_MS", 20)


@asynccontextmanager
async def run_learners(settings, count=1):
    learners = [OnlineLearner(settings) for _ in range(count)]
    async with asyncio.timeout(60), asyncio.TaskGroup() as group:
        tasks = [group.create_task(learner.run()) for learner in learners]
        for learner in learners:
            await learner.ready.wait()
        yield learners
        for task in tasks:
            task.cancel()


async def send_labels(settings, labels):
    await ensure_topics(settings, ("labels",))
    async with clients.open_producer(settings) as producer:
        for label in labels:
            value = label if isinstance(label, bytes) else json.dumps(label).encode()
            await producer.send(settings.topic("labels"), value)


async def wait_until(predicate):
    while not predicate():
        await asyncio.sleep(0.02)


async def read_rejects(settings):
    partition = TopicPartition(settings.topic("rejects"), 0)
    async with clients.open_consumer(
        settings, partition.topic, auto_offset_reset="earliest"
    ) as reader:
        end = (await reader.end_offsets([partition]))[partition]
        return [json.loads((await reader.getone()).value) for _ in range(end)]


def flags_word(learner, word="zorp"):
    return learner.predict([SLANG_UNSEEN.replace("zorp", word)])[0]


def test_each_label_is_learnt_once_and_each_bad_one_rejected_once(settings, store):
    async def run_scenario():
        async with run_learners(settings, 3) as learners:
            assert not any(map(flags_word, learners))
            await send_labels(settings, [b"{not json", *SLANG, {"text": "secret words"}, *SLANG])
            await wait_until(lambda: read_learning_status(store)["repeated"] == len(SLANG))
            await wait_until(lambda: all(map(flags_word, learners)))
        return await read_rejects(settings)

    rejections = asyncio.run(run_scenario())
    assert [(item["topic"], item["offset"]) for item in rejections] == [
        (settings.topic("labels"), offset) for offset in (0, len(SLANG) + 1)
    ]
    status = read_learning_status(store)
    assert (status["learnt"], status["unreadable"], status["warning"]) == (len(SLANG), 2, None)
    assert 0 < status["recall"] < 1, "the first label was predicted before it was learnt"
    for key in store.client.scan_iter(store.format_key("*")):
        assert store.client.ttl(key) > 0
    state = CorrectionStore.open_current(store).load()
    assert b"zorp" not in state.corrections
    assert "secret" not in str(rejections)


def test_a_rejection_is_published_once_if_the_lock_expires_during_learning(
    settings, store, monkeypatch
):
    learn, barrier, save_results = OnlineLearner._learn, threading.Barrier(2), []
    save = CorrectionStore.save

    def learn_concurrently(learner, records):
        barrier.wait(60)  # returns once the lock has expired and the other learner has taken it
        return learn(learner, records)

    def record_save(*args):
        save_results.append(is_saved := save(*args))
        return is_saved

    async def run_scenario():
        async with run_learners(settings, 2):
            await send_labels(settings, [b"{not json"])
            await wait_until(lambda: len(save_results) == 2)
        return await read_rejects(settings)

    monkeypatch.setattr(model_corrections, "_LOCK_TTL_MS", 1)
    monkeypatch.setattr(OnlineLearner, "_learn", learn_concurrently)
    monkeypatch.setattr(CorrectionStore, "save", record_save)
    assert [item["offset"] for item in asyncio.run(run_scenario())] == [0]
    assert sorted(save_results) == [False, True]
    assert read_learning_status(store)["unreadable"] == 1


def test_corrections_survive_a_restart_after_the_labels_expire(settings, store):
    async def run_scenario():
        await send_labels(settings, SLANG)
        async with run_learners(settings) as [first]:
            assert flags_word(first), "the backlog is learnt before it is ready"
        async with clients.open_admin(settings) as admin:
            partition = TopicPartition(settings.topic("labels"), 0)
            await admin.delete_records({partition: RecordsToDelete(len(SLANG))})
        async with run_learners(settings) as [second]:
            assert flags_word(second)

    asyncio.run(run_scenario())
    status = read_learning_status(store)
    assert (status["learnt"], status["repeated"]) == (len(SLANG), 0)


def test_a_recreated_labels_topic_is_read_from_its_start(settings, store):
    async def run_scenario():
        await send_labels(settings, SLANG)
        async with run_learners(settings):
            pass
        async with clients.open_admin(settings) as admin:
            await admin.delete_topics([settings.topic("labels")])
            while settings.topic("labels") in await admin.list_topics():
                await asyncio.sleep(0.02)
        await send_labels(settings, build_slang_labels("blick") + build_slang_labels("flurb"))
        async with run_learners(settings) as [learner]:
            assert all(flags_word(learner, word) for word in ("zorp", "blick", "flurb"))

    asyncio.run(run_scenario())
    assert read_learning_status(store)["learnt"] == 3 * len(SLANG)


def test_an_upgrade_keeps_corrections_and_undone_runs(settings, store, cli):
    """The first release learnt "zorp" from labels now expired. Its run on "blick" was undone."""

    async def run_scenario():
        await send_labels(settings, build_slang_labels("blick"))
        async with run_learners(settings) as [upgraded]:
            assert flags_word(upgraded)
            assert not flags_word(upgraded, "blick")
            await send_labels(settings, SLANG + build_slang_labels("flurb"))
            await wait_until(lambda: flags_word(upgraded, "flurb"))
            await wait_until(lambda: read_learning_status(store)["learnt"] == 2 * len(SLANG))
            status = read_learning_status(store)
            assert status["repeated"] == len(SLANG)
            assert status["model"] == Classifier.load().compute_fingerprint()
            await asyncio.to_thread(cli, "unlearn", settings=settings)
            await wait_until(lambda: not flags_word(upgraded, "flurb"))
            assert flags_word(upgraded)

    state = {
        "revision": "old",
        "offsets": json.dumps({0: len(build_slang_labels("blick"))}),
        "summary": json.dumps({"learnt": len(SLANG)}),
        "lessons": (FIRST_RELEASE / "slang.lessons").read_bytes(),
    }
    store.client.hset(store.format_key("{learning}", "36cf1731758c"), mapping=state)
    asyncio.run(run_scenario())


def test_the_shipped_fingerprint_is_in_shipped_models():
    assert Classifier.load().compute_fingerprint() in model_corrections.SHIPPED_MODELS


def test_labels_on_several_partitions_are_all_learnt(settings, store):
    async def run_scenario():
        async with clients.open_admin(settings) as admin:
            await admin.create_topics([NewTopic(settings.topic("labels"), 3, 1)])
        await send_labels(settings, SLANG + build_slang_labels("blick"))
        async with run_learners(settings, 2) as learners:
            assert all(flags_word(item, word) for item in learners for word in ("zorp", "blick"))

    asyncio.run(run_scenario())
    assert read_learning_status(store)["learnt"] == 2 * len(SLANG)


def test_a_harmful_run_is_reported_limited_and_undone(settings, store, cli, caplog):
    async def run_scenario():
        await send_labels(settings, SLANG)
        async with run_learners(settings) as [learner]:
            store.client.hset(store.format_key("{learning}", model), "taught_ms", 0)  # ends the run
            await send_labels(settings, [*build_slang_labels("blick"), *build_wrong_labels()])
            await wait_until(
                lambda: read_learning_status(store)["warning"] and flags_word(learner, "blick")
            )
            assert learner.predict(["I have a bad flu", "nice day out"]).tolist() == [True, False]
            sent = 2 * len(SLANG) + len(build_wrong_labels())
            await wait_until(lambda: CorrectionStore(store, model).load().offsets == {0: sent})
            await asyncio.to_thread(cli, "unlearn", settings=settings)
            await wait_until(lambda: not flags_word(learner, "blick"))
            assert flags_word(learner)
        async with run_learners(settings) as [restarted]:
            assert not flags_word(restarted, "blick")
        return await read_rejects(settings)

    model = model_corrections.SHIPPED_MODELS[0]
    assert {item["reason"] for item in asyncio.run(run_scenario())} == {"harmful_label"}
    assert "refused as harmful" in caplog.text
    status = read_learning_status(store)
    assert (status["learnt"], status["warning"]) == (len(SLANG), None)
    failure = cli("unlearn", "--runs", "2", settings=settings, check=False)
    assert "runs that can be undone: 1" in failure.stderr
    undo_all = cli("unlearn", "--all", "--json", settings=settings)
    assert json.loads(undo_all.stdout) == {"undone": len(SLANG), "learnt": 0}


def test_labels_sent_during_a_redis_outage_are_learnt_afterwards(settings, tmp_path):
    async def run_scenario(redis):
        async with run_learners(settings.replace(redis=redis.url)) as [learner]:
            redis.kill()
            await send_labels(settings, SLANG)
            assert learner.predict(["I have the flu"])[0]
            await asyncio.to_thread(redis.start)
            await wait_until(lambda: flags_word(learner))

    with RedisServer(tmp_path) as redis:
        asyncio.run(run_scenario(redis))
        with closing(Store(settings.replace(redis=redis.url))) as store:
            assert read_learning_status(store)["learnt"] == len(SLANG)


def test_a_jump_in_the_flagged_rate_shows_in_the_status(settings, store, monkeypatch):
    async def run_scenario():
        async with run_learners(settings) as [learner]:
            for sick in 1, 30:
                texts = ["I have the flu"] * sick + ["hello"] * (1000 - sick)
                learner.predict(texts * 64)
            await wait_until(lambda: read_learning_status(store)["drift"])

    monkeypatch.setattr(online_learner, "_DRIFT_CHECK_S", 0)
    asyncio.run(run_scenario())
    assert read_learning_status(store)["flagged_per_1000"] == pytest.approx(30, abs=10)


def test_a_stale_worker_cannot_overwrite_newer_corrections(any_store):
    correction_store = CorrectionStore(any_store, "model")
    newer, stale = (Snapshot.create({0: n}, Summary(learnt=n), bytes([n]), "") for n in (2, 1))
    assert correction_store.acquire_lock("")
    assert not correction_store.acquire_lock("")
    assert correction_store.save(newer, "")
    assert correction_store.save(newer, ""), "a repeat is harmless"
    assert not correction_store.acquire_lock("")
    assert not correction_store.save(stale, "")
    assert correction_store.load() == newer
    assert CorrectionStore(any_store, "another model").load() == Snapshot()


def test_only_the_latest_runs_are_kept_for_undoing(any_store, monkeypatch):
    monkeypatch.setattr(model_corrections, "_RUN_IDLE_MS", 0)
    correction_store, labels = (
        CorrectionStore(any_store, "model"),
        model_corrections.MAX_UNDO_RUNS + 5,
    )
    for count in [*range(1, labels + 1), labels]:  # the last batch held only repeats
        assert correction_store.save(
            Snapshot.create({0: count}, Summary(learnt=count), b"x", ""),
            correction_store.get_revision(),
        )
    assert correction_store.count_runs() == model_corrections.MAX_UNDO_RUNS
    assert (correction_store.undo(2), correction_store.undo(1), correction_store.undo(None)) == (
        2,
        1,
        labels - 3,
    )
    assert (
        correction_store.undo(1),
        correction_store.load().corrections,
        correction_store.load().offsets,
    ) == (
        0,
        b"",
        {0: labels},
    )
