"""The job as a Quix Streams application. Quix exposes batches only to a sink."""

from collections import defaultdict

from quixstreams import Application
from quixstreams.sinks import BaseSink

from broadstreet.settings import Settings
from tests.benchmarks.peers.job import CONSUMER_OPTIONS, LIVE, PRODUCER_OPTIONS, Job

_CHECKPOINT_S = 0.005 if LIVE else 0.1


class Batches(BaseSink):
    def __init__(self, job, producer):
        super().__init__()
        self._job, self._producer, self._by_partition = job, producer, defaultdict(list)

    def add(self, value, key, timestamp, headers, topic, partition, offset):
        self._by_partition[partition].append(value)

    def flush(self):
        for topic, key, value in self._job.process(self._by_partition):
            self._producer.produce(topic, value, key)
        self._producer.flush()
        self._by_partition.clear()


def main(settings):
    app = Application(
        settings.kafka,
        consumer_group=settings.prefix,
        auto_offset_reset="earliest",
        commit_interval=_CHECKPOINT_S,
        consumer_poll_timeout=_CHECKPOINT_S,
        consumer_extra_config=CONSUMER_OPTIONS,
        producer_extra_config=PRODUCER_OPTIONS,
        broker_availability_timeout=0,  # spares two checks for each message
        loglevel="WARNING",
    )
    tweets = app.topic(settings.topic("tweets"), value_deserializer="bytes")
    app.dataframe(tweets).sink(Batches(Job(settings), app.get_producer()))
    app.run()


if __name__ == "__main__":
    main(Settings.from_environment())
