import pytest

from tests.fleet.deployment import Deployment


@pytest.fixture
def fleet(kafka, tmp_path):
    return Deployment(kafka, tmp_path, partitions=2)
