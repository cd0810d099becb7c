"""Fixtures for tests on real Apache Kafka. A broker starts only when a test asks for one."""

import fcntl
import os
import shutil
from contextlib import contextmanager

import pytest

from tests.broker import Cluster, Kafka


@pytest.fixture(params=["librdkafka", "kafka-python"])
def client(request):
    return request.param


@pytest.fixture(scope="session")
def kafka(request, tmp_path_factory):
    directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        directory = directory.parent  # common to all workers
    with locked(directory / "kafka.users", fcntl.LOCK_SH):
        address = os.environ.get("KAFKA_TEST_BOOTSTRAP_SERVERS")
        kafka = Kafka(address or shared_broker(directory, request.config))
        yield kafka
        kafka.delete_created_topics()


def shared_broker(directory, config):
    """The first worker to ask starts the broker, and stops it when the last has finished."""
    address_file = directory / "kafka.address"
    with locked(directory / "kafka.starting", fcntl.LOCK_EX):
        if not address_file.exists():
            cluster = Cluster(directory / "kafka", heap="1g")

            def stop():
                with locked(directory / "kafka.users", fcntl.LOCK_EX):
                    cluster.stop()
                    address_file.unlink(missing_ok=True)
                    shutil.rmtree(cluster.directory, ignore_errors=True)

            config.add_cleanup(stop)
            cluster.start()
            address_file.write_text(cluster.address)
        return address_file.read_text()


@contextmanager
def locked(path, mode):
    with path.open("a") as file:
        fcntl.flock(file, mode)
        yield
