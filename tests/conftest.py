import pytest
from faulty import FaultyServer
from wires import WIRES


@pytest.fixture(params=WIRES)
def server(request, monkeypatch):
    """A `FaultyServer` as each provider in turn. `server.model` is a model that it serves."""
    with FaultyServer() as server:
        for name, value in WIRES[request.param].environment(server.url).items():
            monkeypatch.setenv(name, value)
        server.model = WIRES[request.param].model
        yield server
