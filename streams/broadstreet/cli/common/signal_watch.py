"""`watch --clusters`."""

from broadstreet.cli.common.signal_formatting import print_signals
from broadstreet.core.console import print_message
from broadstreet.settings import Settings
lazy from broadstreet.core.concurrency import run_until_first_completes
lazy from broadstreet.kafka.tail import tail_topic


async def follow_signals(settings: Settings, *, from_start: bool, as_json: bool) -> None:
    """Print clusters and area alarms as they are published, until cancelled."""
    tails = {
        settings.topic(name): tail_topic(settings, name, from_start=from_start)
        for name in ("clusters", "outbreaks")
    }

    async def print_topic(topic: str) -> None:
        async for values in tails[topic]:
            print_signals(values, as_json=as_json)

    for tail in tails.values():
        await anext(tail)
    print_message(f"Watching {' and '.join(tails)}")
    await run_until_first_completes(*map(print_topic, tails))
