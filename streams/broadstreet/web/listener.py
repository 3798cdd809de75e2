"""The HTTP server's listening socket."""

import errno
import os
import socket
from ipaddress import ip_address
from urllib.parse import urlsplit

from broadstreet.core.errors import UserError
from broadstreet.settings import Settings

_VARIABLE = "BROADSTREET_HTTP"


def bind_socket(settings: Settings) -> socket.socket:
    """Bind `settings.http`. If the default port is in use, bind a free one."""
    family, host, port = _resolve_address(settings.http)
    if not is_loopback(host) and settings.token is None:
        raise UserError(
            f"{_VARIABLE}={settings.http} is not loopback, so the page needs a BROADSTREET_TOKEN"
        )
    is_explicit = settings.http != Settings().http or os.environ.get(_VARIABLE)
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE and not is_explicit:
            return socket.create_server((host, 0), family=family)
        raise UserError(
            f"cannot listen on {settings.http} ({os.strerror(error.errno or 0)}); "
            f"change {_VARIABLE}, where port 0 is any free port"
        ) from None


def get_url(listener: socket.socket) -> str:
    """Return the URL at which a local browser reaches `listener`."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def is_loopback(host: str) -> bool:
    """Test `host` with no DNS lookup, whose result the name's owner controls."""
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _resolve_address(address: str) -> tuple[socket.AddressFamily, str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.netloc != address or not parts.hostname or parts.port is None:
            raise ValueError
        candidates = socket.getaddrinfo(parts.hostname, parts.port, type=socket.SOCK_STREAM)
    except ValueError, OSError:
        raise UserError(
            f"{_VARIABLE}={address} must be a host and port, such as 127.0.0.1:6066"
        ) from None
    family, _, _, _, (host, *_) = min(candidates, key=lambda entry: entry[0])  # IPv4 first
    return family, str(host), parts.port
