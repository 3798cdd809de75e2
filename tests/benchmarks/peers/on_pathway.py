"""The job on Pathway, once for each of its commits.

What a subscriber computes cannot rejoin the dataflow without waiting for another commit, so the
events go straight to librdkafka, on which Pathway's own sink is built.
"""

from collections import defaultdict

import pathway as pw
from confluent_kafka import Producer

from broadstreet.settings import Settings
from tests.benchmarks.peers.job import CONSUMER_OPTIONS, LIVE, PRODUCER_OPTIONS, Job

_COMMIT_MS = 5 if LIVE else 100
_BACKLOG = 80_000  # rows read and not yet processed


def main(settings):
    # Pathway sends telemetry only with a licence key or a monitoring server.
    pw.set_license_key(None)
    pw.set_monitoring_config(server_endpoint=None)
    job, by_partition = Job(settings), defaultdict(list)
    servers = {"bootstrap.servers": settings.kafka}
    producer = Producer(servers | PRODUCER_OPTIONS)

    def append_row(key, row, time, is_addition):
        by_partition[row["partition"]].append(row["data"])

    def process(time):
        if by_partition:
            for topic, key, value in job.process(by_partition):
                producer.produce(topic, value, key)
            producer.flush()
            by_partition.clear()

    group = {"group.id": settings.prefix, "auto.offset.reset": "earliest"}
    tweets = pw.io.kafka.read(
        servers | group | CONSUMER_OPTIONS,
        settings.topic("tweets"),
        format="raw",
        autogenerate_key=True,
        with_metadata=True,  # the watermark needs each post's partition
        autocommit_duration_ms=_COMMIT_MS,
        max_backlog_size=_BACKLOG,
    )
    rows = tweets.select(tweets.data, partition=tweets["_metadata"]["partition"].as_int())
    pw.io.subscribe(rows, append_row, on_time_end=process)
    pw.run(monitoring_level=pw.MonitoringLevel.NONE, default_logging=False)


if __name__ == "__main__":
    main(Settings.from_environment())
