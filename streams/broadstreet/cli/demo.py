"""`broadstreet demo`."""

import sys
from typing import Annotated
lazy import asyncio
lazy import threading
lazy import webbrowser
lazy from importlib import import_module

import msgspec
import typer

from broadstreet.cli.common.event_formatting import print_alerts
from broadstreet.cli.common.output import JsonFlag
from broadstreet.core.console import print_message
from broadstreet.settings import Settings
lazy from broadstreet.core.concurrency import run_until_first_completes
lazy from broadstreet.core.shutdown import run_until_signalled
lazy from broadstreet.jobs.demo import build_demo_settings, feed_city
lazy from broadstreet.kafka.tail import tail_topic
lazy from broadstreet.local import throwaway_servers
lazy from broadstreet.worker.main import Worker
lazy from broadstreet.worker.resources import WorkerResources
lazy from broadstreet_models.city import DEMO, City

commands = typer.Typer()

_MAX_ALERTS_PER_FETCH = 2


@commands.command(rich_help_panel="Run")
def demo(
    days: Annotated[int, typer.Option(min=1, max=365, help="Days to simulate.")] = 21,
    speed: Annotated[float, typer.Option(min=0.01, help="Simulated hours a second.")] = 6,
    seed: Annotated[int, typer.Option(min=0, help="Another seed is another city.")] = 0,
    browser: Annotated[bool, typer.Option(help="On a terminal, open the live page.")] = True,
    as_json: JsonFlag = False,
) -> None:
    """Watch an outbreak in a simulated city go through the real pipeline.

    It has its own Kafka and Redis, on free ports, and leaves nothing behind. It shows the most
    serious alerts as they happen, or with --json all of them.
    """
    user_settings, is_terminal = Settings.from_environment(), sys.stdout.isatty()

    def open_page(url: str) -> None:
        print_message(f"The live page is at {url}")
        if browser and is_terminal:  # some browsers do not return until they are closed
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    async def run_demo(settings: Settings) -> None:
        async def feed_posts() -> None:
            city = City(DEMO._replace(days=days, seed=seed))
            await feed_city(
                settings, city, speed, lambda day: print_message(f"Day {day} of {days}")
            )
            await asyncio.sleep(0.5)  # for the last alerts
            if is_terminal:
                print_message("The simulation is over. The page stays up until Ctrl-C.")
                await asyncio.Event().wait()

        worker = Worker(settings, WorkerResources(settings))
        await run_until_first_completes(
            worker.serve(open_page), feed_posts(), _show_alerts(settings, as_json)
        )

    print_message("Starting Kafka, Redis and a worker")
    with throwaway_servers(
        build_demo_settings(user_settings), lambda: import_module("broadstreet.worker.main")
    ) as settings:
        print_message(f"Kafka is at {settings.kafka}, and Redis at {settings.redis}")
        run_until_signalled(run_demo(settings))


async def _show_alerts(settings: Settings, as_json: bool) -> None:
    """Print every alert if `as_json`, else those of each fetch with the highest probability."""
    async for values in tail_topic(settings, "alerts"):
        if not as_json:
            values = sorted(values, key=_get_probability)[-_MAX_ALERTS_PER_FETCH:]
        print_alerts(values, as_json=as_json)


def _get_probability(value: bytes) -> float:
    return float(msgspec.json.decode(value)["probability"] or 0)
