"""The table of `replay --person-days`: each forecast, with its inputs and its outcome."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from broadstreet.core.csv_escaping import escape_formula
from broadstreet.core.output_files import open_output_file
from broadstreet.core.processes import create_temporary_directory
from broadstreet.schema.events import format_slacks
from broadstreet.settings import Settings
from broadstreet.store.connection import Store
from broadstreet.store.windows import WindowStore
from broadstreet_models.arrays import Ints
from broadstreet_models.digests import compute_digests
from broadstreet_models.forecast.forecaster import DayForecast
from broadstreet_models.rules import DAY_S


class PersonDayWriter:
    """Collects forecasts in a database in `directory`, and saves them to `path`."""

    def __init__(self, path: Path, settings: Settings, directory: Path) -> None:
        self._path, self._directory = path, directory
        self._is_parquet = path.suffix.lower() in (".parquet", ".pq")
        self._database = duckdb.connect(directory / "person_days.duckdb")
        self._pending: DayForecast | None = None
        self._count_names = [f"encounters_{slack}" for slack in format_slacks(settings.rules)]
        self._count_names += "sick_friends", "sick_friends_unmet"
        counts = ", ".join(f'"{name}" INTEGER' for name in self._count_names)
        self._database.execute(
            f"CREATE TABLE person_days (user VARCHAR, day DATE, {counts}, post_count INTEGER, "
            "probability DOUBLE, forecast DOUBLE, reported_sick INTEGER)"
        )

    def add_forecast(self, forecast: DayForecast) -> None:
        """Take the next day's `forecast`, which has the outcomes of the day before."""
        if self._pending and forecast.day <= self._pending.day:
            return  # the worker is repeating a day
        self._insert_pending(forecast.previous_reporters)
        self._pending = forecast

    def save_table(self, store: Store) -> None:
        """Write the file. The last day's outcomes are the reports in `store` so far."""
        if self._pending:
            reports = WindowStore(store).read_reports()
            is_on_day = reports.time // DAY_S == self._pending.day
            self._insert_pending(compute_digests(reports.user)[is_on_day])
        table, exported = self._database.table("person_days"), self._directory / "exported"
        (table.write_parquet if self._is_parquet else table.write_csv)(str(exported))
        with exported.open("rb") as source, open_output_file(self._path) as file:
            shutil.copyfileobj(source, file)

    def close(self) -> None:
        self._database.close()

    def _insert_pending(self, reporters: Ints) -> None:
        if not (forecast := self._pending) or not len(forecast.users):
            return
        users = forecast.users.tolist()
        users = users if self._is_parquet else list(map(escape_formula, users))
        columns: dict[str, Any] = {
            "user": np.array(users, object),
            "day": np.full(len(users), forecast.day * DAY_S, "datetime64[s]"),
            **dict(zip(self._count_names, forecast.rows["counts"].T.copy(), strict=True)),
            "post_count": forecast.rows["visit_counts"].sum(axis=1),
            "probability": forecast.probabilities,
            "forecast": forecast.forecasts,
            "reported_sick": np.isin(forecast.rows["digest"], reporters),
        }
        self._database.register("day_rows", columns)
        self._database.execute("INSERT INTO person_days SELECT * FROM day_rows")


@contextmanager
def open_person_days(path: Path, settings: Settings) -> Iterator[PersonDayWriter]:
    """Yield a writer for `path`: Parquet if its name says so, and otherwise CSV."""
    with (
        create_temporary_directory() as directory,
        closing(PersonDayWriter(path, settings, directory)) as writer,
    ):
        yield writer
