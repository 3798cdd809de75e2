"""The per-message baseline: a stock Faust agent, with River and Redis calls for each post."""

import heapq

import faust
import msgspec

from broadstreet.core.processes import create_temporary_directory
from broadstreet.core.timestamps import format_time
from broadstreet.settings import Settings
from broadstreet.store.connection import Store
from broadstreet.worker.process_tuning import tune_allocator, tune_process
from tests.benchmarks.baselines.classifiers import fit_river_classifier
from tests.benchmarks.baselines.per_message_rules import PerMessageRules
from tests.benchmarks.baselines.records import Record


def create_app(settings, directory):
    app = faust.App(
        settings.prefix,
        broker=f"kafka://{settings.kafka}",
        datadir=directory,
        web_enabled=False,
        topic_disable_leader=True,
    )
    topics = {name: app.topic(settings.topic(name)) for name in ("tweets", "risk", "alerts")}
    store, is_sick = Store(settings), fit_river_classifier()
    rules, heads, pending = PerMessageRules(store), [0] * settings.partitions, []

    @app.agent(topics["tweets"])
    async def process_posts(stream):
        published_clock = 0
        async for event in stream.events():
            columns = Record.to_columns([msgspec.convert(event.value, Record)])
            [post], [user], [second], [text], [lat], [lon] = columns
            heads[event.message.partition] = second = int(second)
            if not text.startswith("RT @"):
                heapq.heappush(pending, (second, not is_sick(text), post, user, lat, lon))
            watermark = min(heads)
            while pending and pending[0][0] < watermark:
                second, well, _, user, lat, lon = heapq.heappop(pending)
                rules.add_post(second, user, not well, lat, lon)
            if watermark > published_clock:
                rules.advance(published_clock := watermark)
                store.client.set(store.format_key("clock"), format_time(watermark))
            for topic, user, value in rules.events:
                await topics[topic].send(key=user.encode(), value=value)
            rules.events.clear()

    tune_allocator()
    tune_process()
    return app


if __name__ == "__main__":
    with create_temporary_directory() as directory:
        app = create_app(Settings.from_environment(), directory)
        faust.Worker(app, loglevel="WARNING", redirect_stdouts=False).execute_from_commandline()
