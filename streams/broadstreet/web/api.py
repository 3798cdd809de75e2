"""The JSON API: its paths and their parameters."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from typing import Any

import msgspec
from aiohttp import web

from broadstreet.core.errors import UserError
from broadstreet.queries.status import read_status
from broadstreet.queries.views import Views
from broadstreet.settings import Settings
from broadstreet.web.alerts import AlertTail
from broadstreet_models.areas.counts import MIN_PEOPLE
from broadstreet_models.syndromes import SYNDROME_NAMES

MAX_ALARMS = 500
MAX_CLUSTERS = 500
MAX_PLACES = 200

_CACHE_TTL_S = 1
_READ_TIMEOUT_S = 15
_CONTENT_TYPES = {"csv": "text/csv", "geojson": "application/geo+json"}


def build_json_response(value: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")


class Api:
    """Reads Redis from one dedicated thread, so that no number of clients starves the worker."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._views = Views(settings)
        self._executor = ThreadPoolExecutor(1, "page")
        self._tail = AlertTail(settings)
        self._alerts = _CachedRead(self._read_alerts)
        self._status = _CachedRead(self._read_status)

    def build_routes(self) -> list[web.RouteDef]:
        views = self._views
        handlers: dict[str, Callable[[web.Request], Awaitable[Any]]] = {
            "config": self._get_config,
            "status": lambda _: self._status.get_result(),
            "days": lambda request: self._run_view(views.read_days, _parse_syndrome(request)),
            "areas": lambda request: self._run_view(
                views.read_areas, _parse_day(request), _parse_syndrome(request)
            ),
            "hours": lambda request: self._run_view(views.read_hours, _parse_day(request)),
            "outlines": lambda _: self._run_view(views.list_outlines),
            "alarms": lambda _: self._run_view(views.read_alarms, MAX_ALARMS),
            "clusters": lambda request: self._run_view(
                views.read_clusters, _parse_syndrome(request), MAX_CLUSTERS
            ),
            "series": self._read_series,
            "places": lambda request: self._run_view(
                views.find_places, _parse_box(request), MAX_PLACES
            ),
            "water": lambda request: self._run_view(views.find_water, _parse_box(request)),
        }
        if not self._settings.aggregate_only:
            handlers |= {
                "alerts": lambda _: self._alerts.get_result(),
                "risk": lambda request: self._run_view(views.read_risk, *_parse_user(request)),
                "explain": lambda request: self._run_view(
                    views.explain_risk, *_parse_user(request)
                ),
            }
        return [
            *(_build_json_route(f"/api/{name}", handler) for name, handler in handlers.items()),
            web.get("/api/areas.{format:csv|geojson}", self._export_areas),
        ]

    async def aclose(self) -> None:
        self._alerts.cancel()
        self._status.cancel()
        await self._tail.aclose()
        self._executor.shutdown(wait=False, cancel_futures=True)
        self._views.close()

    async def _get_config(self, _: web.Request) -> dict[str, Any]:
        settings = self._settings
        return {
            "prefix": settings.prefix,
            "timezone": settings.timezone,
            "area_m": None if settings.areas else settings.area_m,
            "min_people": MIN_PEOPLE,
            "aggregate_only": settings.aggregate_only,
            "tiles": settings.tiles,
        }

    async def _read_series(self, request: web.Request) -> Any:
        cluster_id, area = request.query.get("cluster"), request.query.get("area")
        if bool(cluster_id) == bool(area):
            raise web.HTTPBadRequest(
                reason="One of cluster and area is required, as in ?cluster=2010-05-30.1"
            )
        series = await self._run_view(
            self._views.read_series, cluster_id, area, _parse_day(request)
        )
        if series is None:
            raise web.HTTPNotFound(reason="No such cluster or area")
        return series

    async def _export_areas(self, request: web.Request) -> web.Response:
        extension, day = request.match_info["format"], _parse_day(request)
        export = self._views.export_csv if extension == "csv" else self._views.export_geojson
        return web.Response(
            text=await self._run_view(export, day, _parse_syndrome(request)),
            content_type=_CONTENT_TYPES[extension],
            headers={
                "Content-Disposition": f"attachment; filename=areas-{day or 'latest'}.{extension}"
            },
        )

    async def _read_alerts(self) -> Any:
        return await self._run_view(self._views.remove_forgotten, await self._tail.read_newest())

    async def _read_status(self) -> Any:
        status = await read_status(self._settings, await self._run_view(lambda: self._views.store))
        return status | {
            "counts": await self._run_view(self._views.suppress_counts, status["counts"])
        }

    async def _run_view(self, view: Callable[..., Any], *args: object) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._executor, view, *args)


class _CachedRead:
    """Runs one `read` at a time, and caches its result or error for _CACHE_TTL_S."""

    def __init__(self, read: Callable[[], Awaitable[Any]]) -> None:
        self._read = read
        self._task: asyncio.Task[Any] | None = None
        self._expires_at_s = 0.0

    async def get_result(self) -> Any:
        if self._task is None or (self._task.done() and time.monotonic() > self._expires_at_s):
            self._task = asyncio.create_task(self._refresh())
        return await asyncio.shield(self._task)

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    async def _refresh(self) -> Any:
        try:
            return await asyncio.wait_for(self._read(), _READ_TIMEOUT_S)
        except TimeoutError:
            raise UserError(f"Kafka or Redis gave no response in {_READ_TIMEOUT_S} s") from None
        finally:
            self._expires_at_s = time.monotonic() + _CACHE_TTL_S


def _build_json_route(path: str, handler: Callable[[web.Request], Awaitable[Any]]) -> web.RouteDef:
    async def handle_request(request: web.Request) -> web.Response:
        return build_json_response(await handler(request))

    return web.get(path, handle_request)


def _parse_day(request: web.Request) -> date | None:
    try:
        return date.fromisoformat(request.query["day"]) if "day" in request.query else None
    except ValueError:
        raise web.HTTPBadRequest(
            reason="The parameter day must be a date, as in ?day=2010-05-18"
        ) from None


def _parse_user(request: web.Request) -> tuple[str, bool]:
    """Return the requested id, and whether it is a stored id."""
    user = request.query.get("user") or request.query.get("stored")
    if not user:
        raise web.HTTPBadRequest(reason="The parameter user is required, as in ?user=ana")
    return user, not request.query.get("user")


def _parse_syndrome(request: web.Request) -> str | None:
    syndrome = request.query.get("syndrome", "any")
    if syndrome not in ("any", *SYNDROME_NAMES):
        raise web.HTTPBadRequest(
            reason=f"The parameter syndrome must be any, {', '.join(SYNDROME_NAMES)}, "
            "as in ?syndrome=respiratory"
        )
    return None if syndrome == "any" else syndrome


def _parse_box(request: web.Request) -> list[float]:
    with suppress(KeyError, ValueError):
        box = [float(request.query[side]) for side in ("west", "south", "east", "north")]
        if all(map(math.isfinite, box)):
            return box
    raise web.HTTPBadRequest(
        reason="A box in degrees is required, as in ?west=-74.1&south=40.6&east=-73.8&north=40.9"
    )
