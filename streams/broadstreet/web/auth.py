"""Authentication, and the security headers of responses."""

import base64
import hmac
import re
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from broadstreet.core.errors import UserError
from broadstreet.settings import Settings
from broadstreet.web.listener import is_loopback

_PUBLIC_PATHS = ("/livez", "/readyz")
_TILE_ORIGIN = re.compile(r"(https?://)(\{s\}\.)?([A-Za-z0-9.-]+(?::\d+)?)/")


def build_auth_middleware(settings: Settings) -> Middleware:
    """Require `settings.token` if it is set, and otherwise a loopback Host header.

    Without a token the server listens on loopback, where another Host means DNS rebinding.
    """

    @web.middleware
    async def authenticate_request(request: web.Request, handler: Handler) -> web.StreamResponse:
        if settings.token is None:
            if not _is_loopback_host(request.headers.get("Host", "")):
                raise web.HTTPForbidden(
                    reason="The Host header must be localhost, or set BROADSTREET_TOKEN"
                )
        elif request.path not in _PUBLIC_PATHS and not hmac.compare_digest(
            _parse_token(request.headers.get("Authorization", "")), settings.token.encode()
        ):
            raise web.HTTPUnauthorized(
                reason="Send BROADSTREET_TOKEN as the password, or as a bearer token",
                headers={"WWW-Authenticate": 'Basic realm="broadstreet", charset="UTF-8"'},
            )
        return await handler(request)

    return authenticate_request


def build_security_headers(settings: Settings) -> dict[str, str]:
    """Return the headers that every response gets."""
    policy = (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        f"img-src {' '.join(_get_image_sources(settings.tiles))}; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    return {
        "Content-Security-Policy": policy,
        "Cross-Origin-Resource-Policy": "same-origin",
        "Cross-Origin-Opener-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-store",
        "Server": "broadstreet",
    }


def _get_image_sources(tiles: str | None) -> list[str]:
    sources = ["'self'", "data:"]
    if tiles is None:
        return sources
    origin = _TILE_ORIGIN.match(tiles)
    if origin is None or not all(part in tiles for part in ("{z}", "{x}", "y}")):
        raise UserError(
            "BROADSTREET_TILES must be a template such as https://tiles.example.org/{z}/{x}/{y}.png"
        )
    scheme, subdomains, host = origin.groups()
    return [*sources, f"{scheme}{'*.' if subdomains else ''}{host}"]


def _is_loopback_host(host: str) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    return False


def _parse_token(authorization: str) -> bytes:
    scheme, _, value = authorization.partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "bearer":
            return value.strip().encode()
        if scheme.lower() == "basic":
            return base64.b64decode(value).partition(b":")[2]
    return b""
