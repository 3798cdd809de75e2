"""`broadstreet demo`, and the manual's examples."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import msgspec
import psutil
import pytest

from broadstreet.local.executables import REDIS, find_executable
from broadstreet.settings import Settings
from tests.support.servers import wait_until

ROOT = Path(__file__).parents[2]


@pytest.mark.long
def test_demo_raises_every_level_and_ends_by_itself(cli, redis_settings, store):
    result = cli("demo", "--days", 3, "--speed", 1000, "--json", settings=redis_settings)
    alerts = [json.loads(line) for line in result.stdout.splitlines()]
    assert {"exposed", "elevated", "high"} <= {a["level"] for a in alerts if a["kind"] == "raised"}
    assert store.client.keys(store.format_key("*")) == []


def test_demo_shows_alerts_and_ctrl_c_leaves_no_process(cli, redis_settings):
    demo = cli.start("demo", settings=redis_settings)
    demo.wait_for(" raised ")
    children = psutil.Process(demo.pid).children(recursive=True)
    assert {"java", "redis-server"} <= {child.name() for child in children}
    demo.signal(signal.SIGINT)
    assert demo.wait(15) == 0
    assert "Traceback" not in demo.stderr

    def has_exited(process):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE

    wait_until(lambda: all(map(has_exited, children)), 15, "the servers to end")


def test_the_three_uses_work_as_the_manual_shows(deploy):
    deployment = deploy()
    settings, manual = deployment.settings, (ROOT / "docs" / "clients.md").read_text()
    manual = manual.replace("127.0.0.1:9092", settings.kafka)
    manual = re.sub(r"broadstreet(?=[.:]\w)", settings.prefix, manual)
    produce, subscribe, *_ = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)

    deployment.start_worker()
    subprocess.run([sys.executable, "-c", produce], check=True)
    with subprocess.Popen([sys.executable, "-c", subscribe], stdout=subprocess.PIPE) as subscriber:
        try:
            assert subscriber.stdout.readline() == b"ben raised exposed\n"
        finally:
            subscriber.kill()

    deployment.wait_until_drained()
    redis_cli = [find_executable(REDIS).with_name("redis-cli"), "-u", settings.redis]
    commands = re.findall(r"^redis-cli ([^#]*)", manual, re.MULTILINE)
    replies = [subprocess.check_output([*redis_cli, *c.split()], text=True) for c in commands]
    event, clock, ranking = replies
    assert json.loads(event)["as_of"] <= clock.strip()  # a live clock follows the wall clock
    assert ranking.split() == ["ben", "0.011622"]


def test_the_manual_names_every_setting_and_only_real_tests_and_pages():
    pages = {page: page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
    for field in msgspec.structs.fields(Settings):
        assert f"`{field.name.upper()}`" in pages[ROOT / "docs" / "settings.md"]
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/*.py"))
    for page, text in pages.items():
        for name in re.findall(r"`(test_\w+)`", text):
            assert f"def {name}(" in tests
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", text):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
