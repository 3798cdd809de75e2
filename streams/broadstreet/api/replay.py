"""`broadstreet.run_replay`."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import cached_property, partial
from io import BytesIO
from pathlib import Path
from typing import Any, Unpack

import msgspec
lazy import duckdb

from broadstreet.api.blocking import run_outside_event_loop
from broadstreet.api.inputs import Inputs, open_input_files
from broadstreet.api.table import Table
from broadstreet.core.console import ProgressBar, print_message
from broadstreet.core.errors import UserError
from broadstreet.core.processes import create_temporary_directory
from broadstreet.core.timestamps import format_time
from broadstreet.feed.staging import InputPaths, stage_inputs
from broadstreet.files.read_context import ReadContext, format_counts
from broadstreet.files.read_options import ReadOptions, require_readable, resolve_read_options
from broadstreet.jobs import replay
from broadstreet.queries import risk_queries
from broadstreet.settings import Settings
from broadstreet.store.checkpoint import read_counts
from broadstreet.store.connection import Store
lazy from broadstreet.areas import AreaHistory
lazy from broadstreet.areas.events import ClusterEvent
lazy from broadstreet.areas.export import COLUMNS, Exporter
lazy from broadstreet.pipeline.forecast_job import ForecastListener
lazy from broadstreet.report.person_days import PersonDayWriter, open_person_days
lazy from broadstreet_models.forecast.forecaster import DayForecast

_EVENT_COLUMNS = ("user", "as_of", "level", "probability")


@dataclass
class ReplayResult:
    """What a replay produced. The history tables are empty without `keep_history`."""

    clock: datetime
    counts: dict[str, int]
    """The numbers of posts, visits, sick posts, follows, risk events and alerts."""
    rejected: dict[str, int]
    """The number of rejected records, by reason."""
    last_events: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """The rows of `risks`, as `replay --json` prints them."""
    events: Table = field(default_factory=lambda: _tabulate_events([]))
    """History: every risk event, in time order."""
    alerts: Table = field(default_factory=lambda: _tabulate_events([]))
    """History: every alert, in time order."""
    areas: Table = field(default_factory=lambda: Table({}))
    """History: posts and sick posts by area and day, without small groups."""
    clusters: Table = field(default_factory=lambda: Table({}))
    """History: each significant cluster on each day."""
    person_days: Table = field(default_factory=lambda: Table({}))
    """History: each forecast with its inputs and outcome, as `--person-days` saves them."""

    @cached_property
    def risks(self) -> Table:
        """The last event of each user who is sick or has a count above 0, highest risk first."""
        return _tabulate_events(self.last_events)


def run_replay(
    posts: Inputs,
    *,
    follows: Inputs | None = None,
    labels: Inputs | None = None,
    keep_history: bool = True,
    on_forecast: ForecastListener | None = None,
    on_complete: Callable[[Store], None] | None = None,
    settings: Settings | None = None,
    **read_options: Unpack[ReadOptions],
) -> ReplayResult:
    """Run `posts`, `follows` and `labels` through the pipeline, on temporary servers.

    `keep_history` holds every event and forecast in memory. `on_forecast` is called with each
    day's forecasts, and `on_complete` with the store before the servers are removed. `settings`
    defaults to the environment's. Raises `UserError` if the input is unusable.
    """
    settings = settings or Settings.from_environment()
    context = resolve_read_options(read_options)

    def run_job(inputs: InputPaths, show_progress: ProgressBar) -> ReplayResult:
        stage = partial(stage_inputs, inputs=inputs, context=context, settings=settings)
        with ExitStack() as stack:
            history = stack.enter_context(_open_history(settings)) if keep_history else None
            listeners = [on_forecast] if on_forecast else []
            if history:
                listeners.append(history.writer.add_forecast)

            def notify_listeners(forecast: DayForecast) -> None:
                for listener in listeners:
                    listener(forecast)

            listener = notify_listeners if listeners else None
            store = stack.enter_context(replay.run_replay(settings, stage, show_progress, listener))
            result = _summarize_replay(store, context)
            if on_complete:
                on_complete(store)
            result.last_events = risk_queries.read_all_risks(store)
            if history:
                history.add_tables(result, store)
        return result

    with open_input_files() as files:
        inputs = InputPaths(
            files.resolve_all(posts, "posts"),
            files.resolve_all(follows, "follows"),
            files.resolve_all(labels, "labels"),
        )
        require_readable(inputs.paths)
        return run_outside_event_loop(partial(run_job, inputs))


def _summarize_replay(store: Store, context: ReadContext) -> ReplayResult:
    """Print and return the counts. Raises `UserError` if the worker accepted no post."""
    counts = Counter(read_counts(store))
    published = replay.count_records(store.settings, ("risk", "alerts"))
    rejected = context.rejected + Counter(
        {name.partition(":")[2]: n for name, n in counts.items() if name.startswith("reject:")}
    )
    clock = risk_queries.read_clock(store)
    if clock is None:
        dropped = format_counts(rejected + Counter(withdrawn=counts["forgotten"]))
        raise UserError(f"no post was usable ({dropped or 'there are only notices'})")
    print_message(
        f"{counts['posts']:,} posts, {counts['visits']:,} visits, {counts['sick']:,} sick, "
        f"{counts['follows']:,} follows: {published['risk']:,} risk events, "
        f"{published['alerts']:,} alerts"
    )
    print_message(f"rejected in all: {format_counts(rejected) or 'none'}")
    print_message(f"clock: {format_time(clock)}")
    totals = {name: counts[name] for name in ("posts", "visits", "sick", "follows")}
    totals |= {"risk_events": published["risk"], "alerts": published["alerts"]}
    return ReplayResult(datetime.fromtimestamp(clock, UTC), totals, dict(rejected))


@dataclass(frozen=True)
class _History:
    """Collects the history tables. `writer` saves the person-days to `path`."""

    writer: PersonDayWriter
    path: Path

    def add_tables(self, result: ReplayResult, store: Store) -> None:
        result.events, result.alerts = (_read_topic(store, name) for name in ("risk", "alerts"))
        areas = AreaHistory(store.settings, store)
        records = map(Exporter(areas.layout).to_record, areas.read_counts())
        rows = ({**record, "day": date.fromisoformat(record["day"])} for record in records)
        result.areas = Table.from_rows(rows, COLUMNS)
        result.clusters = Table.from_rows(areas.read_clusters(), list(ClusterEvent.__annotations__))
        self.writer.save_table(store)
        with duckdb.connect() as connection:
            relation = connection.read_parquet(str(self.path))
            person_days = map(partial(zip, relation.columns, strict=True), relation.fetchall())
            result.person_days = Table.from_rows(map(dict, person_days), relation.columns)


@contextmanager
def _open_history(settings: Settings) -> Iterator[_History]:
    with create_temporary_directory() as directory:
        path = directory / "person_days.parquet"
        with open_person_days(path, settings) as writer:
            yield _History(writer, path)


def _read_topic(store: Store, name: str) -> Table:
    replay.copy_events(store.settings, lines := BytesIO(), name)
    return _tabulate_events(msgspec.json.Decoder().decode_lines(lines.getbuffer()))


def _tabulate_events(events: Sequence[dict[str, Any]]) -> Table:
    rows = (event | {"as_of": datetime.fromisoformat(event["as_of"])} for event in events)
    return Table.from_rows(rows, _EVENT_COLUMNS)
