"""The forecaster's state: `{forecast}:model`, and `{forecast}:users` with packed rows by digest."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from broadstreet.store.connection import RedisValue, ScriptCall, Store
from broadstreet.store.forecast_view import BUCKET_SHIFT, ForecastView, format_state_key
from broadstreet.store.snapshots import SnapshotBuffer
from broadstreet_models.arrays import Ints
from broadstreet_models.forecast.history import HISTORY
from broadstreet_models.forecast.prediction import PREDICTION
from broadstreet_models.rules import DAY_S

# The forecaster imports scipy and River, which `export` and `forget` do not need.
lazy from broadstreet_models.forecast.forecaster import Forecaster, Model

# A field holds the rows whose digests share their top bits, so the fields are in digest order.
_BUCKETS = range(-16, 16)
_TABLES = {"histories": HISTORY, "predictions": PREDICTION}


def read_forecaster(store: Store) -> Forecaster:
    settings, users_key = store.settings, format_state_key(store, "users")
    forecaster = Forecaster(settings.curves, settings.slack_hours[0], settings.home_days)
    if model := store.client.hget(format_state_key(store, "model"), "model"):
        forecaster.model = msgspec.msgpack.decode(model, type=Model)
    for name, dtype in _TABLES.items():
        buckets = store.client.hmget(users_key, [f"{name}:{bucket}" for bucket in _BUCKETS])
        setattr(forecaster, name, np.frombuffer(b"".join(filter(None, buckets)), dtype))
    return forecaster


def write_forecaster(store: Store, forecaster: Forecaster, previous_day: int) -> None:
    """Store `forecaster` atomically, if the stored one is still at `previous_day`."""
    model, settings = forecaster.model, store.settings
    args: list[RedisValue] = [previous_day, model.day, msgspec.msgpack.encode(model)]
    args += msgspec.json.encode(model.score), max(1, round(settings.history_days * DAY_S))
    args.append(settings.retention_s)
    for name in _TABLES:
        rows = getattr(forecaster, name)
        bounds = np.searchsorted(rows["digest"] >> BUCKET_SHIFT, _BUCKETS[1:])
        for bucket, part in zip(_BUCKETS, np.split(rows, bounds), strict=True):
            args += f"{name}:{bucket}", part.tobytes()
    keys = [format_state_key(store, name) for name in ("model", "users")]
    store.run_scripts(ScriptCall("forecast_write", keys, args))


def export_forecast_rows(store: Store, digest: int) -> dict[str, Any]:
    """Return the user's row of each table as JSON values, or None where there is none."""
    exported = {}
    for name, dtype in _TABLES.items():
        field = f"{name}:{digest >> BUCKET_SHIFT}"
        rows = np.frombuffer(
            store.client.hget(format_state_key(store, "users"), field) or b"", dtype
        )
        rows = rows[rows["digest"] == digest]
        columns = (dtype.names or ())[1:]
        exported[name] = {each: rows[each][0].tolist() for each in columns} if len(rows) else None
    return exported


def erase_forecasts(store: Store, users: Sequence[str], digests: Ints) -> None:
    """Erase the keys and ranks of `users`, and the snapshots and rows of `digests`."""
    SnapshotBuffer(store).erase_users(digests)
    ForecastView(store).remove_users(users)
    keys = [format_state_key(store, "users")]
    store.run_scripts(
        *(
            ScriptCall(
                "forecast_erase",
                keys,
                [f"{name}:{digest >> BUCKET_SHIFT}", dtype.itemsize, digest.tobytes()],
            )
            for digest in digests.astype("<i8")
            for name, dtype in _TABLES.items()
        )
    )
