"""Logs on standard error: plain lines for a terminal, and otherwise one JSON object a line."""

import logging
import sys

import msgspec

from broadstreet.core.timestamps import format_time


class _JsonLinesFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": format_time(int(record.created)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return msgspec.json.encode(line).decode()


def configure_logging(level: str) -> None:
    """Log broadstreet's records at `level` and above, and only exceptions from libraries.

    Library messages can quote requests, and repeat many times a second during an outage.
    """
    handler = logging.StreamHandler()
    plain = logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S")
    handler.setFormatter(plain if sys.stderr.isatty() else _JsonLinesFormatter())
    handler.addFilter(
        lambda record: record.name.startswith("broadstreet") or record.exc_info is not None
    )
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    logging.getLogger("broadstreet").setLevel(level.upper())
