import base64
import logging
from urllib.parse import urlsplit

import pytest

from broadstreet.core.errors import UserError
from broadstreet.local import find_free_port
from broadstreet.settings import Settings
from tests.support.web import Probe, fetch_path, run_server

TOKEN = "correct horse battery staple"


@pytest.fixture
def offline_settings():
    """Settings whose Kafka and Redis addresses have no listener."""
    unused_address = f"127.0.0.1:{find_free_port()}"
    return Settings(http="127.0.0.1:0", kafka=unused_address, redis=f"redis://{unused_address}")


def test_probes_answer_while_the_servers_are_unavailable(offline_settings):
    probe = Probe(readiness_error="waiting for Redis")
    with run_server(offline_settings, probe) as url:
        assert fetch_path(url, "/livez").status == 200
        ready = fetch_path(url, "/readyz")
        assert (ready.status, ready.body) == (503, b"waiting for Redis\n")
        assert fetch_path(url, "/metrics").body == b"broadstreet_up 1\n"
        for path in ("/api/days", "/api/status", "/api/alerts", "/api/risk?user=ana"):
            assert fetch_path(url, path).status == 503
        probe.liveness_error = "stuck"
        assert fetch_path(url, "/livez").status == 503


def test_only_loopback_names_are_served_without_a_token(offline_settings):
    with run_server(offline_settings) as url:
        for host in ("localhost", "LOCALHOST:9", "127.0.0.1:6066", "[::1]:6066"):
            assert fetch_path(url, "/api/config", Host=host).status == 200
        for host in ("example.org", "localhost.example.org", "127.0.0.1.example.org", "[", ""):
            assert {fetch_path(url, path, Host=host).status for path in ("/", "/api/config")} == {
                403
            }


def test_a_token_guards_all_but_the_two_probes_and_is_never_logged(offline_settings, caplog):
    caplog.set_level(logging.DEBUG)
    basic = "Basic " + base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
    with run_server(offline_settings.replace(token=TOKEN)) as url:
        for path in ("/", "/static/page.js", "/api/config", "/metrics"):
            for invalid in ("", "Bearer ", f"Bearer {TOKEN}!", "Basic é", "Bearer é", TOKEN):
                assert fetch_path(url, path, Authorization=invalid).status == 401
            for valid in (f"Bearer {TOKEN}", basic):
                assert fetch_path(url, path, Authorization=valid, Host="example.org").status == 200
        assert fetch_path(url, "/").headers["WWW-Authenticate"].startswith("Basic")
        assert fetch_path(url, "/livez", Host="example.org").status == 200
        assert fetch_path(url, "/readyz").status == 200
        assert fetch_path(url, "/", Authorization=f"Bearer {TOKEN}{'!' * 9000}").status == 400
    assert url in caplog.text
    assert TOKEN not in caplog.text


def test_other_sites_can_neither_read_nor_frame_a_response(offline_settings):
    with run_server(offline_settings) as url:
        for path in ("/", "/api/config", "/missing"):
            headers = fetch_path(url, path, Origin="https://example.org").headers
            assert "Access-Control-Allow-Origin" not in headers
            assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
            assert "http" not in headers["Content-Security-Policy"]
        assert fetch_path(url, "/api/config", "POST").status == 405
        assert fetch_path(url, "/static/../server.py").status in (403, 404)


def test_a_tile_server_is_allowed_for_images_only(offline_settings):
    with run_server(
        offline_settings.replace(tiles="https://{s}.example.org/{z}/{x}/{y}.png")
    ) as url:
        policy = fetch_path(url, "/").headers["Content-Security-Policy"]
    assert "img-src 'self' data: https://*.example.org;" in policy
    assert policy.count("example.org") == 1


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"http": "0.0.0.0:0"}, "needs a BROADSTREET_TOKEN"),
        ({"http": "6066"}, "must be a host and port"),
        ({"http": "127.0.0.1:99999"}, "must be a host and port"),
        ({"http": "http://127.0.0.1:6066"}, "must be a host and port"),
        ({"tiles": "https://example.org; script-src */{z}/{x}/{y}"}, "BROADSTREET_TILES"),
        ({"tiles": "https://example.org/"}, "BROADSTREET_TILES"),
    ],
)
def test_unsafe_or_malformed_settings_are_refused(offline_settings, changes, cause):
    with pytest.raises(UserError, match=cause), run_server(offline_settings.replace(**changes)):
        pass


def test_a_chosen_port_that_is_in_use_is_an_error(offline_settings):
    with run_server(offline_settings) as url:
        conflicting = offline_settings.replace(http=urlsplit(url).netloc)
        with pytest.raises(UserError, match="in use"), run_server(conflicting):
            pass


def test_workers_with_the_default_port_all_start(offline_settings, monkeypatch):
    monkeypatch.delenv("BROADSTREET_HTTP", raising=False)
    default = offline_settings.replace(http=Settings().http)
    with run_server(default) as first, run_server(default) as second:
        assert first != second
        assert fetch_path(first, "/livez").status == fetch_path(second, "/livez").status == 200
