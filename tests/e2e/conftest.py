import pytest

from tests.support.deployment import FAST_SETTINGS, Deployment


@pytest.fixture
def deploy(settings, cli):
    """Makes a deployment on the shared servers, with any settings changed."""
    return lambda **changes: Deployment(
        settings.replace(**FAST_SETTINGS | {"partitions": 4} | changes), cli
    )


@pytest.fixture
def deployment(deploy):
    return deploy()
