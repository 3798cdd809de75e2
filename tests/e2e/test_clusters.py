"""Clusters and notifications, from the tweets topic to a real SMTP server and webhook."""

import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Message

from broadstreet.areas import read_daily_totals
from broadstreet.core.errors import UserError
from broadstreet.local import find_free_port
from broadstreet.settings import Settings
from broadstreet.worker.resources import WorkerResources
from tests.support.clusters import make_background, make_group, to_records
from tests.support.servers import wait_until

OUTBREAK = [post for day in (10, 11, 12) for post in make_group(25, 25, day)]
RECORDS = to_records(make_background(range(13), user_count=6) + OUTBREAK)


@contextmanager
def run_webhook(port):
    """Yield the list of JSON bodies that have been posted to `port`."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield bodies
        finally:
            server.shutdown()


@pytest.fixture
def smtp_server():
    class Handler(Message):
        def handle_message(self, message):
            controller.subjects.append(message["Subject"])

    controller = Controller(Handler(), "127.0.0.1", find_free_port())
    controller.subjects = []
    controller.start()
    yield controller
    controller.stop()


def count_cluster_titles(titles):
    return sum(title == "New cluster of sickness: Williamsburg" for title in titles)


def test_each_receiver_gets_a_new_cluster_once_even_after_an_outage(deploy, smtp_server):
    webhook_port = find_free_port()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        deployment = deploy(
            aggregate_only=True,
            notify=f"json://127.0.0.1:{silent.getsockname()[1]} "
            f"json://127.0.0.1:{webhook_port}/secret-path "
            f"mailto://127.0.0.1:{smtp_server.port}?from=a@example.org&to=b@example.org",
        )
        deployment.produce(RECORDS)
        worker = deployment.start_worker()
        wait_until(lambda: count_cluster_titles(smtp_server.subjects), 90, "the email")
        worker.wait_for("Delivery to the JSON URL")
        assert "secret-path" not in worker.stderr
        worker.signal()
        assert worker.wait(30) == 0

    with run_webhook(webhook_port) as bodies:
        deployment.drain()
    assert count_cluster_titles(body["title"] for body in bodies) == 1
    assert count_cluster_titles(smtp_server.subjects) == 1
    assert "Area alarm: Williamsburg" in smtp_server.subjects
    assert len(bodies) == 1 + len(deployment.read_topic("outbreaks"))
    listed = list(map(json.loads, deployment.run("clusters", "--json").stdout.splitlines()))
    assert len(listed) == 3
    assert deployment.read_topic("clusters") == listed[:2]  # the last day has not ended

    watcher = deployment.start("watch", "--clusters", "--from-start")
    watcher.wait_for("around Williamsburg")
    watcher.wait_for("alarm ")


def test_an_invalid_url_is_refused_without_being_quoted(caplog):
    with pytest.raises(UserError, match="BROADSTREET_NOTIFY must be") as refusal:
        WorkerResources(Settings(notify="json://127.0.0.1:9 nosuchservice://secret-token"))
    assert "secret-token" not in f"{refusal.value}{caplog.text}"


@pytest.mark.long
def test_replay_and_three_workers_find_the_same_clusters(deployment, cli, tmp_path):
    posts_path, clusters_path = tmp_path / "posts.jsonl", tmp_path / "clusters.jsonl"
    posts_path.write_text("".join(json.dumps(record) + "\n" for record in RECORDS))
    cli("replay", posts_path, "--clusters", clusters_path, settings=deployment.settings)
    expected = clusters_path.read_text()
    assert len(expected.splitlines()) == 3
    for _ in range(3):
        deployment.start_worker()
    deployment.produce(RECORDS)
    wait_until(lambda: deployment.run("clusters", "--json").stdout == expected, 120, "the clusters")


def test_a_posts_own_syndrome_overrides_its_text(deployment):
    posts = make_group(6, 6, 0, text="bad cough", syndrome="gastrointestinal")
    deployment.produce(to_records(posts + make_group(9, 9, 0, text="bad cough")))
    deployment.drain()
    with deployment.open_store() as store:
        names = ("gastrointestinal", "respiratory", "unspecified")
        assert [read_daily_totals(store, name)[0].sick for name in names] == [5, 10, None]
