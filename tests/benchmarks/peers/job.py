"""The job as every peer runs it: a batch of values in, a batch of events out.

Decoding and classifying are the peers' own. The windows, area counts, scoring and encoding are
those of broadstreet at commit ba62cbc.
"""

import os
import threading
import time
from itertools import accumulate, chain, repeat
from types import SimpleNamespace

import numpy as np
from broadstreet.store.progress import SHARDS, Position, Source
from broadstreet.wire.records import Decoded, Posts
from broadstreet.worker.announce import Announcer
from broadstreet.worker.batch import Batch, Records
from broadstreet.worker.ingest import Ingester
from broadstreet.worker.scorer import Scorer
from broadstreet.worker.tuning import tune_process
from broadstreet_models.clock import UNSET

from broadstreet.areas import Tally
from broadstreet.store.connection import Store
from broadstreet.store.journal import Journal
from broadstreet.store.lease import Lease
from broadstreet_models.text.classifier import Classifier
from tests.benchmarks.baselines import classifiers
from tests.benchmarks.baselines.records import Record, decode

LIVE = bool(os.environ.get("BENCHMARK_LIVE"))
"""Whether to tune for latency. Unlike the worker, a peer may be set up for each test."""

_LIBRDKAFKA = {"socket.nagle.disable": "true", "enable.metrics.push": "false"}
CONSUMER_OPTIONS = _LIBRDKAFKA | {
    "isolation.level": "read_committed",
    "fetch.wait.max.ms": "100",
    "fetch.queue.backoff.ms": "5",  # by default, a full queue stops fetching for a second
    "queued.max.messages.kbytes": "32768",
}
PRODUCER_OPTIONS = _LIBRDKAFKA | {
    "enable.idempotence": "true",
    "linger.ms": "0" if LIVE else "5",
    "queue.buffering.max.messages": "0",  # no limit
}

_SOURCE = Source("tweets", 0)  # the framework keeps the real offsets
_ROLL_UP_EVERY_S = 0.5


class Job:
    def __init__(self, settings, *, shared_classifier=False):
        self._settings = settings = settings.replace(gap_days=1e6)  # disables the date check
        store, self._events = Store(settings), []
        lease = _start_lease_renewal(store)
        flags = (
            _load_shared_classifier()
            if shared_classifier
            else classifiers.fit_scikit_learn_classifier()
        )
        tools = SimpleNamespace(learning=SimpleNamespace(flags=flags), cohort=None)
        self._area_aggregator, self._journal = Tally(settings, store), Journal(store)
        self._ingester = Ingester(store, self, tools, self._area_aggregator, {_SOURCE: Position()})
        self._announcer = Announcer(store, lease, self, shards := list(range(SHARDS)))
        self._scorer = Scorer(store, shards, self._announcer.recover())
        self._heads, self._count, self._roll_up_at = [UNSET] * settings.partitions, 0, 0.0
        tune_process()

    def process(self, by_partition):
        """Process each partition's next values, and return (topic, key, value) for each event."""
        posts = _build_posts([decode(value) for value in chain(*by_partition.values())])
        ends_at = list(accumulate(map(len, by_partition.values()), initial=0))
        ends = np.searchsorted(posts.record, ends_at[1:])
        for partition, times in zip(by_partition, np.split(posts.time, ends), strict=False):
            self._heads[partition] = int(times.max(initial=self._heads[partition]))
        self._count += len(posts)
        tweets = Records(Decoded(posts), np.zeros(ends_at[-1], np.int64), np.arange(ends_at[-1]))
        self._ingester.store(Batch(tweets, Records.join([]), {_SOURCE: self._count}))

        watermark = min(self._heads)
        self._score(None if watermark == UNSET else watermark)
        if watermark != UNSET and time.monotonic() > self._roll_up_at:
            self._area_aggregator.roll_up(watermark, self._send_outbreaks)
            self._roll_up_at = time.monotonic() + _ROLL_UP_EVERY_S
        events, self._events = self._events, []
        return events

    def _score(self, target):
        scorer, announcer = self._scorer, self._announcer
        entries = self._journal.read(scorer.serial).entries
        announcer.announce(scorer.step(entries, target, announcer.clock))
        while not scorer.arrived(target):
            announcer.announce(scorer.step([], target, announcer.clock))

    def send(self, name, values, keys=None, hashes=None):
        """As `Publisher.send`, but delivery is left to the framework and never waited for."""
        self._events += zip(repeat(self._settings.topic(name)), keys or repeat(None), values)
        return lambda: None

    def send_table(self, name, values, keys, hashes):
        return self.send(name, values.tolist(), keys.tolist())

    def _send_outbreaks(self, alarms):
        self._events += [(self._settings.topic("outbreaks"), *alarm) for alarm in alarms]


def _load_shared_classifier():
    """Return the classifier of ba62cbc, adjusted to give the verdicts of the current model."""
    score_texts = Classifier.load().scores
    threshold = score_texts(classifiers.read_training_texts().list_candidates()).min()
    return classifiers.confirm_verdicts(lambda texts: score_texts(texts) >= threshold)


def _build_posts(records):
    ids, users, seconds, texts, lats, lons = Record.to_columns(records)
    count, lat = len(ids), np.array(lats, float)
    posts = Posts(
        record=np.arange(count),
        id=ids,
        user=users,
        time=np.array(seconds, np.int64),
        text=texts,
        english=np.ones(count, bool),
        verdict=np.full(count, -1, np.int8),
        visit=~np.isnan(lat),
        lat=lat,
        lon=np.array(lons, float),
        lat_radius=np.zeros(count),
        lon_radius=np.zeros(count),
        refusal=np.zeros(count, np.int8),
    )
    retweets = [row for row, text in enumerate(texts) if text.startswith("RT @")]
    return posts.take(np.delete(posts.record, retweets)) if retweets else posts


def _start_lease_renewal(store):
    lease = Lease(store)
    assert lease.claim([f"shard:{shard}" for shard in range(SHARDS)])

    def renew():
        while True:
            time.sleep(store.settings.session_seconds / 5)
            lease.renew()

    threading.Thread(target=renew, daemon=True).start()
    return lease
