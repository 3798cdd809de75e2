"""Ports on loopback."""

import socket

LOOPBACK = "127.0.0.1"

_allocated_ports: set[int] = set()


def find_free_port() -> int:
    """Return a port that is free now, and that no earlier call has returned."""
    while True:
        with socket.create_server((LOOPBACK, 0)) as listener:
            port: int = listener.getsockname()[1]
        if port not in _allocated_ports:
            _allocated_ports.add(port)
            return port


def check_address(host: str, port: int) -> None:
    """Raise `OSError` if a server could not listen on `host` and `port`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    socket.create_server((host, port), family=family).close()


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
