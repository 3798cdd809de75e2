import sys
from pathlib import Path

import pytest

from broadstreet.core.processes import create_temporary_directory
from broadstreet.local import KafkaServer, RedisServer
from tests.support.post_generators import generate_dense_dataset
from tests.support.servers import BackgroundCommand, build_environment


@pytest.fixture
def world():
    return generate_dense_dataset(11, days=3, user_count=40, posts_per_day=200)


@pytest.fixture
def own_redis():
    """A Redis that the test may stop or flush. It logs every write before it replies."""
    with (
        create_temporary_directory() as directory,
        RedisServer(directory, config={"appendonly": "yes"}) as server,
    ):
        yield server
        server.kill()


@pytest.fixture
def own_kafka():
    with create_temporary_directory() as directory, KafkaServer(directory) as server:
        yield server
        server.kill()


@pytest.fixture
def start_faulty_worker(cli, tmp_path):
    """Starts a worker with an injected fault. See tests/support/fault_injection.py."""

    def start(deployment, fault):
        command = [sys.executable, "-m", "tests.support.fault_injection", *fault.split()]
        variables = build_environment(deployment.settings.replace(http="127.0.0.1:0"))
        variables["PYTHONPATH"] = str(Path(__file__).parents[3])
        cli.started.append(BackgroundCommand(command, variables, tmp_path / "worker"))
        cli.started[-1].wait_for("Working on")
        return cli.started[-1]

    return start
