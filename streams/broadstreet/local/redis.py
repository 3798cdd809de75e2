"""One Redis server."""

from pathlib import Path

from broadstreet.local.executables import REDIS, find_executable
from broadstreet.local.server import Server


class RedisServer(Server):
    """It keeps nothing on disk unless `config` says so, as with `{"appendonly": "yes"}`.

    Values in `config` are written as they would be in redis.conf.
    """

    name = "Redis"
    _ready_line = "Ready to accept connections"

    @property
    def url(self) -> str:
        return f"redis://{self.address}"

    def _prepare(self) -> list[str | Path]:
        config = {"bind": self.host, "port": self.port, "save": '""', **self.config}
        lines = (f"{name} {value}\n" for name, value in config.items())
        (self.folder / "redis.conf").write_text("".join(lines), "utf-8")
        return [find_executable(REDIS), "redis.conf"]
