"""The live page, its JSON API, and a worker's probes. See docs/page.md."""

from broadstreet.web.server import Probe, serve

__all__ = ["Probe", "serve"]
