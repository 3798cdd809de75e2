"""Fixtures for every test. Servers are real, and start only when a test asks for them."""

import subprocess
import sys
import uuid
from contextlib import closing
from pathlib import Path

import hypothesis
import pytest

from broadstreet.core.processes import create_temporary_directory
from broadstreet.local import KafkaServer, RedisServer, find_free_port
from broadstreet.settings import Settings
from broadstreet.store.connection import Store
from tests.support import servers

hypothesis.settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("repeatable")


def pytest_collection_finish(session):
    """Compile the worker's kernels first, so that a cold cache counts against no test's timeout."""
    if any("cli" in item.fixturenames for item in session.items):
        subprocess.run([sys.executable, "-m", "broadstreet.worker.jit_warmup"], check=True)


@pytest.fixture(scope="session")
def kafka_server():
    """Shared by all tests. One that stops a server starts its own."""
    with create_temporary_directory() as directory, KafkaServer(directory) as server:
        yield server
        server.kill()


@pytest.fixture(scope="session")
def redis_server():
    with create_temporary_directory() as directory, RedisServer(directory) as server:
        yield server


@pytest.fixture(scope="session")
def redis_cluster():
    """The three servers of a Redis Cluster."""
    with create_temporary_directory() as directory, servers.start_redis_cluster(directory) as nodes:
        yield nodes


@pytest.fixture
def redis_settings(redis_server):
    """Settings with a unique prefix and HTTP port. Nothing listens at the Kafka address."""
    return Settings(
        redis=redis_server.url,
        kafka=f"127.0.0.1:{find_free_port()}",
        http=f"127.0.0.1:{find_free_port()}",
        prefix=f"test-{uuid.uuid4().hex[:12]}",
        partitions=8,  # fewer than the default, since each takes time to create
    )


@pytest.fixture
def settings(redis_settings, kafka_server):
    """The same with Kafka too. No topic exists yet."""
    return redis_settings.replace(kafka=kafka_server.address)


@pytest.fixture
def store(redis_settings):
    """Under the same prefix as `settings`."""
    with closing(Store(redis_settings)) as store:
        yield store


@pytest.fixture
def cluster_store(redis_settings, redis_cluster):
    with closing(Store(redis_settings.replace(redis=redis_cluster[0].url))) as store:
        yield store


@pytest.fixture(params=["store", "cluster_store"])
def any_store(request):
    """Runs the test on one Redis, and again on a cluster."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def shared_data():
    """The public data sets, which are kept beside the checkout."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return directory


@pytest.fixture
def cli(tmp_path_factory):
    runner = servers.Cli(tmp_path_factory.mktemp("cli"))
    yield runner
    for command in runner.started:
        command.kill()
        print(command.stderr[-5000:])  # pytest shows this if the test failed
