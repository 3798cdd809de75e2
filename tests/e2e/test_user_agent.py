"""The Faust agent that docs/clients.md gives to users, run as printed there."""

import re
import sys
from pathlib import Path

from tests.support.post_generators import make_post
from tests.support.servers import BackgroundCommand, build_environment

MANUAL = Path(__file__).parents[2] / "docs" / "clients.md"


def test_the_documented_faust_agent_receives_alerts(deployment, cli, tmp_path, monkeypatch):
    [code] = re.findall(r"```python\n(import faust.*?)```", MANUAL.read_text(), re.DOTALL)
    code = code.replace("127.0.0.1:9092", deployment.settings.kafka)
    code = code.replace("broadstreet.alerts", deployment.settings.topic("alerts"))
    (tmp_path / "alerts.py").write_text(code)
    monkeypatch.chdir(tmp_path)  # Faust creates a data directory
    agent = BackgroundCommand(
        [sys.executable, "alerts.py", "worker"], build_environment(), tmp_path / "agent"
    )
    cli.started.append(agent)

    deployment.produce([make_post(1, "ana", sick=True), make_post(2, "ben")])
    deployment.drain()
    agent.wait_for("ben is exposed")
