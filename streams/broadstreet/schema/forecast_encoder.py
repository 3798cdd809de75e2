"""Forecasts as they appear on their topic and in Redis."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from broadstreet.schema.events import SCHEMA_VERSION
from broadstreet.schema.template_renderer import TemplateColumn, render_template
from broadstreet_models.areas.calendar import to_date
from broadstreet_models.arrays import Ints
from broadstreet_models.forecast.forecaster import DayForecast

_EVENTS_PER_CHUNK = 12_000

_encode_lines = msgspec.json.Encoder().encode_lines


class ForecastChunk(NamedTuple):
    users: list[str]
    digests: Ints
    forecasts: list[float]
    events: list[bytes]


def encode_forecasts(forecast: DayForecast) -> Iterator[ForecastChunk]:
    """Yield a day's events in chunks. An event's id is the user's digest and the day."""
    for start in range(0, len(forecast.users), _EVENTS_PER_CHUNK):
        chunk = slice(start, start + _EVENTS_PER_CHUNK)
        template = (
            f'{{"schema":{SCHEMA_VERSION},"id":"?{forecast.day:016x}","user":?,'
            f'"day":"{to_date(forecast.day)}","forecast":?,'
            f'"baseline":{forecast.forecasts.mean():.6f}}}'
        )
        users, values = forecast.users[chunk].tolist(), forecast.forecasts[chunk].tolist()
        digests, rows = forecast.rows["digest"][chunk].copy(), np.arange(len(users))
        ids = digests.astype(">i8").tobytes().hex("\n", 8).encode() + b"\n"
        lines = ids, _encode_lines(users), _encode_lines(values)
        events = render_template(template.encode(), *(TemplateColumn(each, rows) for each in lines))
        yield ForecastChunk(users, digests, values, events.tolist())
