"""The page's server in a thread, and a browser."""

import asyncio
import shutil
import threading
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from broadstreet.web import serve


@dataclass
class Probe:
    liveness_error: str | None = None
    readiness_error: str | None = None

    def check_liveness(self):
        return self.liveness_error

    def check_readiness(self):
        return self.readiness_error

    def render_metrics(self):
        return b"broadstreet_up 1\n"


@contextmanager
def run_server(settings, probe=None):
    """Yield the URL, or raise what the server raised."""
    url, loop = Future(), asyncio.new_event_loop()
    task = loop.create_task(serve(settings, probe or Probe(), url.set_result))

    def run():
        try:
            with suppress(asyncio.CancelledError):
                loop.run_until_complete(task)
        except Exception as error:
            url.set_exception(error)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield url.result(30)
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()


def fetch_path(url, path, method="GET", **headers):
    """Request `path` from `url`, and return the response with its `body` read."""
    connection = HTTPConnection(urlsplit(url).netloc, timeout=30)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response


@contextmanager
def launch_chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)
