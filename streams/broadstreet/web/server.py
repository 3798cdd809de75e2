"""The HTTP server that runs inside each worker."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import aclosing
from pathlib import Path
from typing import Protocol

from aiohttp import web
from aiohttp.typedefs import Handler

from broadstreet.core.errors import UserError
from broadstreet.settings import Settings
from broadstreet.store.errors import REDIS_ERRORS
from broadstreet.web.api import Api, build_json_response
from broadstreet.web.auth import build_auth_middleware, build_security_headers
from broadstreet.web.listener import bind_socket, get_url

log = logging.getLogger(__name__)

# aiohttp quotes malformed requests, which may hold the token or a user's id.
_silent_logger = logging.Logger(__name__, logging.CRITICAL)

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Probe(Protocol):
    """Called on the event loop, so none of these may block."""

    def check_liveness(self) -> str | None:
        """Return None, or the reason that the worker should be restarted."""

    def check_readiness(self) -> str | None:
        """Return None, or the reason that the worker is not processing records."""

    def render_metrics(self) -> bytes:
        """Return the metrics in Prometheus's text format."""


async def serve(
    settings: Settings, probe: Probe, on_start: Callable[[str], object] | None = None
) -> None:
    """Serve until cancelled, even while Kafka or Redis is down. `on_start` is called with the URL.

    Raises `UserError` if the address is in use, or is unsafe without a token.
    """
    async with aclosing(Api(settings)) as api:
        app = _build_application(settings, probe, api)
        runner = web.AppRunner(app, access_log=None, logger=_silent_logger, shutdown_timeout=0.25)
        with bind_socket(settings) as listener:
            await runner.setup()
            try:
                await web.SockSite(runner, listener).start()
                log.info("The page is at %s", get_url(listener))
                if on_start:
                    on_start(get_url(listener))
                await asyncio.Event().wait()
            finally:
                await runner.cleanup()


def _build_application(settings: Settings, probe: Probe, api: Api) -> web.Application:
    headers = build_security_headers(settings)

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(headers)

    async def serve_page(_: web.Request) -> web.FileResponse:
        return web.FileResponse(_STATIC_DIRECTORY / "index.html")

    async def serve_metrics(_: web.Request) -> web.Response:
        return web.Response(body=probe.render_metrics(), headers={"Content-Type": _METRICS_TYPE})

    app = web.Application(middlewares=[_convert_errors_to_json, build_auth_middleware(settings)])
    app.on_response_prepare.append(add_headers)
    app.add_routes(
        [
            web.get("/", serve_page),
            web.static("/static", _STATIC_DIRECTORY),
            web.get("/livez", _build_probe_handler(probe.check_liveness)),
            web.get("/readyz", _build_probe_handler(probe.check_readiness)),
            web.get("/metrics", serve_metrics),
            *api.build_routes(),
        ]
    )
    return app


def _build_probe_handler(check: Callable[[], str | None]) -> Handler:
    async def handle_request(_: web.Request) -> web.Response:
        reason = check()
        return web.Response(text=f"{reason or 'ok'}\n", status=200 if reason is None else 503)

    return handle_request


@web.middleware
async def _convert_errors_to_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPError as error:
        response = build_json_response({"error": error.reason}, error.status)
        for name in error.headers.keys() & {"WWW-Authenticate", "Allow"}:
            response.headers[name] = error.headers[name]
        return response
    except REDIS_ERRORS:
        return build_json_response({"error": "Redis is unavailable"}, 503)
    except UserError as error:
        return build_json_response({"error": str(error)}, 503)
    except Exception:
        log.exception("An HTTP request failed")
        return build_json_response({"error": "Internal error; see the worker's log"}, 500)
