"""The job as a Bytewax dataflow. With `--shared-classifier`, it uses broadstreet's classifier."""

import sys
from collections import defaultdict

import bytewax.operators as op
from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource
from bytewax.dataflow import Dataflow
from bytewax.testing import run_main

from broadstreet.settings import Settings
from tests.benchmarks.peers.job import CONSUMER_OPTIONS, PRODUCER_OPTIONS, Job

_BATCH = 5_000  # for each partition


class Batches(op.StatefulBatchLogic):
    """Gets every partition's latest batch at once, and so calls Redis once for them all."""

    def __init__(self, job):
        self._job = job

    def on_batch(self, batches):
        by_partition = defaultdict(list)
        for batch in batches:
            for message in batch:
                by_partition[message.partition].append(message.value)
        return [self._job.process(by_partition)], self.RETAIN

    def snapshot(self):
        """The state is in Redis."""


def main(settings):
    job = Job(settings, shared_classifier="--shared-classifier" in sys.argv)
    brokers, topics = [settings.kafka], [settings.topic("tweets")]
    source = KafkaSource(brokers, topics, add_config=CONSUMER_OPTIONS, batch_size=_BATCH)
    flow = Dataflow("risk")
    batches = op.flat_map_batch("gather", op.input("tweets", flow, source), lambda b: [("", b)])
    events = op.stateful_batch("job", batches, lambda _: Batches(job))
    messages = op.flat_map("address", events, _to_messages)
    op.output("events", messages, KafkaSink(brokers, None, add_config=PRODUCER_OPTIONS))
    run_main(flow)


def _to_messages(keyed):
    return [KafkaSinkMessage(key, value, topic) for topic, key, value in keyed[1]]


if __name__ == "__main__":
    main(Settings.from_environment())
