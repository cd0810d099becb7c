import pytest

from tests.serve.running import Server, publish


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    publish(store)
    with Server(store) as running:
        yield running
